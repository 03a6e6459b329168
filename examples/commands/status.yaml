description: Report this machine's uptime, load, free disk space and busiest processes.
args:
  top: {type: integer, default: 3, description: how many processes to list}
run: [sh, status.sh, "{top}"]
unattended: true  # it only looks
timeout: 20
