// Package control is the daemon's HTTP API on a Unix socket, and its client.
package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// SocketName is that of the control socket in the state folder.
const SocketName = "control.sock"

// withAddress calls use with an address of the socket that fits the kernel's 107 bytes.
func withAddress[T any](dir string, use func(address string) (T, error)) (none T, err error) {
	if path := filepath.Join(dir, SocketName); len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return none, err
	}
	defer folder.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), SocketName))
}

// Listen replaces any socket in dir, so the caller must hold that folder's lock.
func Listen(dir string) (net.Listener, error) {
	path := filepath.Join(dir, SocketName)
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The file takes the socket's mode, so there is no moment at which others may connect.
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) (err error) {
		return errors.Join(conn.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), 0o600) }), err)
	}}
	l, err := withAddress(dir, func(address string) (net.Listener, error) {
		return config.Listen(context.Background(), "unix", address)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot create the control socket %s: %w", path, err)
	}
	l.(*net.UnixListener).SetUnlinkOnClose(false) // its address may mean another file by then
	return listener{l, path}, nil
}

type listener struct {
	net.Listener
	path string
}

func (l listener) Close() error {
	_ = os.Remove(l.path)
	return l.Listener.Close()
}

func dial(ctx context.Context, dir string) (net.Conn, error) {
	conn, err := withAddress(dir, func(address string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", address) })
	switch path := filepath.Join(dir, SocketName); {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ECONNREFUSED):
		return nil, fmt.Errorf("%w: nothing listens at %s", ErrNoDaemon, path)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s belongs to another user: run this as the daemon's user", path)
	}
	return conn, err
}
