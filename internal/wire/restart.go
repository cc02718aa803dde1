package wire

// Transient says that another leader may well wait for something else.
func (*RestartWait) Transient() bool { return true }
