#!/bin/sh
# dpkg passes "remove" and rpm passes 0; anything else is an upgrade.
# /etc/scheduld and /var/lib/scheduld stay.
case $1 in
remove | 0) [ ! -d /run/systemd/system ] || systemctl disable --now scheduld || true ;;
esac
