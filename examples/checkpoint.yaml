# A managed job that fails half way, starts again, and resumes from what it saved:
#
#   aloftctl jobs launch -y --infra local --env CHECKPOINTS="$PWD/checkpoints" examples/checkpoint.yaml
#
# Elsewhere than on local, make CHECKPOINTS a volume or a mounted bucket.
name: checkpoint

resources:
  job_recovery:
    recover_on_exit_codes: [75]

envs:
  CHECKPOINTS:

run: |
  set -e
  mkdir -p "$CHECKPOINTS"
  # The id is the same in every attempt.
  saved=$CHECKPOINTS/$SKYPILOT_TASK_ID
  for step in $(seq $(($(cat "$saved" 2>/dev/null || echo 0) + 1)) 4); do
    echo "Step $step"
    echo "$step" > "$saved"
    [ "$step" != 2 ] || exit 75
  done
