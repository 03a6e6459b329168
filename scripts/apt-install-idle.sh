#!/bin/sh
# Install Debian packages, as root, so that none of their daemons starts now or at boot. Tests start their own.
set -eu
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
    trap 'rm -f $policy' EXIT
    printf '#!/bin/sh\nexit 101\n' >$policy # "action forbidden", to a package's scripts
    chmod 755 $policy
fi
echo 'postfix postfix/main_mailer_type select No configuration' | debconf-set-selections
# --no-remove: postfix would otherwise take the place of the machine's own mail server.
apt-get -qq install --yes --no-install-recommends --no-remove "$@"
for package; do
    case $package in
    cron | dovecot-imapd | opendkim | postfix) systemctl --quiet disable "${package%-imapd}" ;;
    esac
done
