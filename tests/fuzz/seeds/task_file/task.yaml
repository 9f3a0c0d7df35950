name: all
num_nodes: 2
envs: &e {A: 1, B: "x\ty"}
secrets: {<<: *e, C: }
workdir: {url: "https://$A@example.com/r", ref: main}
resources:
  cpus: 4+
  memory: 4x
  disk_size: 1.5TB
  ports: [80, 9000-9010]
  autostop: {idle_minutes: 5, down: true}
  estimated_runtime: 1.5h
  job_recovery: {strategy: FAILOVER, recover_on_exit_codes: [75]}
  any_of:
    - {infra: k8s/a, accelerators: "L4:0.5", image_id: "docker:a/b:c"}
    - {cloud: gcp, region: us-1, accelerators: {tpu-v6e-8: 1}, use_spot: yes, labels: {a: b}}
file_mounts:
  /d/${A}: ~/d
  ~/b: {name: b, store: s3, mode: MOUNT_CACHED, source: [a, b]}
  c: gs://b/p
volumes: {/v: data, /w: {size: 10Gi}}
config: {kubernetes: {pod_config: {spec: {}}}}
run: |
  echo $A
---
name: next
depends_on: all
max_runtime: 12h
pool: {min_workers: 1, max_workers: 2}
