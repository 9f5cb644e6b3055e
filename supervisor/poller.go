package supervisor

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A poller watches every child's descriptors from one goroutine. It is an epoll
// set inside Go's own, so that an idle descriptor costs no stack.
type poller struct {
	fd   int
	file *os.File
	done chan struct{}

	mu        sync.Mutex
	callbacks map[int]func()
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create an epoll set: %w", err)
	}
	_ = unix.SetNonblock(fd, true) // cannot fail on a descriptor that was just made
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), done: make(chan struct{}), callbacks: map[int]func(){}}
	conn, err := p.file.SyscallConn()
	if err != nil {
		_ = p.file.Close()
		return nil, err
	}
	go func() {
		defer close(p.done)
		events := make([]unix.EpollEvent, 64)
		_ = conn.Read(func(uintptr) bool { // fails only on close
			p.dispatch(events)
			return false
		})
	}()
	return p, nil
}

func (p *poller) dispatch(events []unix.EpollEvent) {
	for {
		n, _ := unix.EpollWait(p.fd, events, 0) // with no timeout it cannot be interrupted
		for _, event := range events[:max(n, 0)] {
			p.mu.Lock()
			callback := p.callbacks[int(event.Fd)]
			p.mu.Unlock()
			if callback != nil {
				callback()
			}
		}
		if n < len(events) {
			return
		}
	}
}

// add calls callback, which must not block, once fd is readable. It is called
// again only after rearm.
func (p *poller) add(fd int, callback func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.control(unix.EPOLL_CTL_ADD, fd); err != nil {
		return fmt.Errorf("watch a descriptor: %w", err)
	}
	p.callbacks[fd] = callback
	return nil
}

func (p *poller) rearm(fd int) {
	_ = p.control(unix.EPOLL_CTL_MOD, fd) // allocates nothing, so it cannot fail
}

// remove forgets fd and closes it.
func (p *poller) remove(fd int) {
	p.mu.Lock()
	delete(p.callbacks, fd)
	p.mu.Unlock()
	// Closing is not enough while a child between fork and exec holds a copy.
	_ = p.control(unix.EPOLL_CTL_DEL, fd)
	_ = unix.Close(fd)
}

func (p *poller) control(op, fd int) error {
	return unix.EpollCtl(p.fd, op, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(fd)})
}

func (p *poller) close() {
	_ = p.file.Close()
	<-p.done
}
