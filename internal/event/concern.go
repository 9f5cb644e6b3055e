package event

// The parts of the daemon itself that can be in trouble, besides the files of the store.
const (
	ReloadPart  = "reload"
	ClusterPart = "cluster"
)

// Concern returns the part of the daemon itself that e is news of, if any, and whether that is now in trouble.
func (e Event) Concern() (part string, inTrouble bool) {
	switch d := e.Detail.(type) {
	case ReloadApplied, DaemonReady:
		return ReloadPart, false
	case Notice:
		switch d.kind {
		case ReloadRejected:
			return ReloadPart, true
		case ClusterLost, ClusterJoined:
			return ClusterPart, d.kind == ClusterLost
		case StoreFailed, StoreDamaged, StoreRecovered:
			return d.File, d.kind != StoreRecovered
		}
	}
	return "", false
}
