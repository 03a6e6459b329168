# The first argument is how many processes to list.
set -eu
uname -n
uptime
df -Ph "$HOME" | awk 'NR == 2 { print "Disk: " $4 " free of " $2 }'
echo "Busiest (% CPU):"
ps -A -o pcpu= -o comm= | sort -rn | head -n "$1"
