package scenario

// Tapped reports whether the arm runs behind the tap, where faults and checks are. The others are only timed.
func Tapped(arm string) bool { return arm == Chaos || arm == PerCallChaos }
