# Two workers that are set up once, and a sweep of six jobs on them:
#
#   aloftctl jobs pool apply -y -p workers --infra local examples/pool.yaml
#   aloftctl jobs launch -y -p workers --sweep LR=0.1,0.01 --sweep SEED=1,2,3 'echo "$(cat model) $LR $SEED"'
#   aloftctl jobs queue -v
#   aloftctl jobs pool down -y workers
pool:
  workers: 2

setup: |
  echo weights > model
