#!/bin/sh
# Install Debian packages, as root, so that none of their daemons starts now or at boot. Tests start their own.
set -eu
# postfix would take the place of the machine's own mail server.
own=$(dpkg-query -Wf '${db:Status-Status} ${Package} ${Provides}\n' | awk '/^installed .*mail-transport-agent/ { print $2 }')
for package; do
    shift
    if [ "$package" = postfix ] && [ -n "$own" ] && [ "$own" != postfix ]; then
        echo "postfix is left out, since $own is installed: the one test that needs it cannot run here." >&2
    else
        set -- "$@" "$package"
    fi
done
[ $# -gt 0 ] || exit 0
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    printf '#!/bin/sh\nexit 101\n' >$policy # "action forbidden", to a package's scripts
    chmod 755 $policy
fi
echo 'postfix postfix/main_mailer_type select No configuration' | debconf-set-selections
apt-get -qq install --yes --no-install-recommends --no-remove "$@"
for package; do
    case $package in
    cron | dovecot-imapd | opendkim | postfix) systemctl --quiet disable "${package%-imapd}" ;;
    esac
done
