# One job on two nodes. Each learns its rank and the others' addresses, as torchrun and mpirun need:
#
#   aloftctl launch -y -c pair --infra local examples/multi-node.yaml
#   aloftctl launch -y -c gpus --infra k8s --gpus H100:8 --num-nodes 4 examples/multi-node.yaml
name: multi-node

num_nodes: 2

resources:
  cpus: 1+

setup: |
  echo "Setting up node $SKYPILOT_SETUP_NODE_RANK"

# If it fails on one node, it is stopped on the others.
run: |
  head_address=$(head -n 1 <<< "$SKYPILOT_NODE_IPS")
  echo "Rank $SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES has $SKYPILOT_NUM_GPUS_PER_NODE GPUs; the head is $head_address"
