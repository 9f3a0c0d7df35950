# Three tasks, each on a cluster of its own. The last two run side by side once the first has succeeded:
#
#   aloftctl jobs launch -y examples/pipeline.yaml
name: pipeline
---
name: prepare
resources: {infra: local}
run: echo "Preparing the data"
---
name: small
depends_on: prepare
resources: {infra: local}
run: echo "Training a small model"
---
name: large
depends_on: prepare
resources: {infra: local}
run: echo "Training a large model"
