# The smallest useful task. It needs only bash and coreutils:
#
#   aloftctl launch -y -c hello --infra local examples/hello.yaml
#   aloftctl exec hello --env GREETING=Bonjour examples/hello.yaml
#   aloftctl down -y hello
name: hello

envs:
  GREETING: Hello

# Runs at each launch, and not for exec.
setup: |
  date -u > set-up-at.txt

run: |
  echo "$GREETING from $(uname -n), a node with $(nproc) CPUs"
  echo "Set up on $(cat set-up-at.txt)"
