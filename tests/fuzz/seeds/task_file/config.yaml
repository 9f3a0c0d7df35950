allowed_clouds: [kubernetes, aws]
kubernetes: {allowed_contexts: all, remote_identity: {"a*": b}, context_configs: {a: {provision_timeout: -1}}}
docker: {run_options: ["--ipc=host 'a b'"]}
aws: {endpoint: "http://127.0.0.1:1", ssh_proxy_command: {us-1: "nc %h %p"}}
active_workspace: w
workspaces: {w: {private: true, allowed_users: [a], budget: {gpus: 1}, gcp: {disabled: true}}}
