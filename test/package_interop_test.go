//go:build interop && linux

package test

import (
	"testing"

	"github.com/waybill-broker/waybill/test/harness"
)

// scratchSystem lays a throwaway layer over all that dpkg changes, and hides any systemd that runs.
const scratchSystem = `mount -t tmpfs run /run && (for d in etc usr var lib; do
	[ -L /$d ] || { mkdir $d $d.work && mount -t overlay $d -o lowerdir=/$d,upperdir=$PWD/$d,workdir=$PWD/$d.work /$d; } || exit
done)`

// unitCommands defines unit KEY, which runs the unit's commands of that name as its user, as systemd would.
const unitCommands = `setting() { sed -n "s/^$1=//p" /lib/systemd/system/waybill.service; }
as=(setpriv --reuid "$(setting User)" --regid "$(setting Group)" --clear-groups --no-new-privs env -C / -u TMPDIR)
unit() { umask "$(setting UMask)"; exec "${as[@]}" sh -ec "$(setting "$1" | sed "s|^/usr/bin/waybill serve|exec &|")"; }
export MAINPID`

func TestInteropThePackageInstallsServesUpgradesAndIsPurged(t *testing.T) {
	t.Parallel()
	term := newTerminal(t)
	term.run(`DIST=dist DPKG_DEB_COMPRESSOR_TYPE=none "$CHECKOUT/packaging/build" --deb ` + harness.BinDir(t) + "/waybill")
	term.run("(cd dist && sha256sum -c SHA256SUMS) && grep '^====' dist/NOTICES", ".deb: OK", "cometbft/cometbft@", "==== Go: LICENSE")
	term.run(scratchSystem)
	term.run("! getent passwd waybill") // The rest assumes a machine that has never had the package.
	term.run("dpkg -i dist/*.deb && dpkg --verify waybill", "systemctl enable --now waybill")
	term.run(`systemd-analyze verify /lib/systemd/system/waybill.service 2>&1 | tee verdict && ! grep waybill verdict`)
	term.run(unitCommands)

	const start = "unit ExecStart & MAINPID=$!"
	term.run(start, "ready mqtt=127.0.0.1:1883")
	term.run(`mosquitto_pub -h 127.0.0.1 -t dock/door -m open -q 1 -r && /usr/bin/waybill asset create order-17`, "order-17 is at version 1")
	term.run("stat -c '%U %a' /var/lib/waybill{,/node.key,/member.key} | xargs", "waybill 700 waybill 600 waybill 600")
	term.run(`(. /usr/share/bash-completion/bash_completion; . /usr/share/bash-completion/completions/waybill; PATH=/usr/bin:/bin
		COMP_LINE="waybill asset get or" COMP_POINT=20 COMP_CWORD=3; COMP_WORDS=($COMP_LINE); __start_waybill; echo "<${COMPREPLY[*]}>")`, "<order-17>")

	term.run(`echo 'auth: {password_file: passwords}' >> /etc/waybill/waybill.yaml && ! (unit ExecReload)`, "passwords")
	term.run(`WAYBILL_PASSWORD=secret "${as[@]}" /usr/bin/waybill passwd /var/lib/waybill/passwords ada && (unit ExecReload)`, "msg=reloaded")
	term.run("kill $MAINPID && wait $MAINPID")

	term.run("dpkg -i dist/*.deb")
	term.run(start, "ready mqtt=")
	term.run(`! mosquitto_pub -h 127.0.0.1 -t dock/door -n`, "not authorised")
	term.run(`mosquitto_sub -h 127.0.0.1 -u ada -P secret -t dock/door -t '$asset/+/state' -v -C 2`, "dock/door open", `"asset":"order-17"`)
	term.run("kill $MAINPID && wait $MAINPID")

	term.run("dpkg --purge waybill && [ ! -e /usr/bin/waybill -a ! -e /etc/waybill -a -s /var/lib/waybill/node.key ]", "still in /var/lib/waybill")
	term.run("rm -r /var/lib/waybill && dpkg -i dist/*.deb && dpkg --purge waybill && [ ! -e /var/lib/waybill ] && ! getent passwd waybill")
}
