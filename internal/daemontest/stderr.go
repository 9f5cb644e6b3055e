package daemontest

// Stderr waits for the end of the command, and returns what it wrote there.
func (d *Daemon) Stderr() string {
	d.T.Helper()
	d.Wait()
	return d.stderr.String()
}
