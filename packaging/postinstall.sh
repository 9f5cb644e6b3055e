#!/bin/sh
# A running daemon is left alone: restarting it restarts every process that it
# supervises, and the moment for that is the operator's to choose.
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || true
if systemctl is-active --quiet scheduld; then
	echo "To run the new version: systemctl restart scheduld"
else
	echo "To start scheduld: systemctl enable --now scheduld"
fi
