
# A shell that does not exec Java must exit after it, since YARN takes the shell's exit for the container's.
trap : TERM

# Kills a TaskManager's container once its JobManager has exited. YARN does that only at the node's next heartbeat.
# The arguments are the TaskManager's.
drey_watch_job_manager() {
  local argument host port status=0 was_closed=false
  for argument; do
    case $argument in
      -Djobmanager.rpc.address=*) host=${argument#*=} ;;
      -Djobmanager.rpc.port=*) port=${argument#*=} ;;
    esac
  done
  # As process 1, in Docker, the container has no process group that it could signal.
  while (($$ > 1)) && kill -0 $$; do
    # The timeout is below that of the RPC handshake, whose expiry the JobManager would log.
    if { read -r -t 5; status=$?; } <"/dev/tcp/$host/$port"; then
      if ((status > 128)); then
        was_closed=false
      else
        $was_closed && command -p sleep 0.1
        was_closed=true
      fi
    elif $was_closed; then
      kill -KILL -- -$$
      return
    else
      command -p sleep 5 # A partition closes no connection, and is left to Flink's heartbeat timeout.
    fi
  done
}
