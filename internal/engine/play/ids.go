package play

// IDs numbers the requests of a history. Clients all count from 1, so a request takes the id of
// the latest that was left running, unless its own session has used that.
type IDs struct {
	// Last is the highest so far.
	Last    int64
	running int64
	// highest has that of each session.
	highest map[string]int64
}

// Next is the id of the step's request.
func (ids *IDs) Next(step Step) int64 {
	id := ids.running
	if id <= ids.highest[step.Session()] {
		ids.Last++
		id = ids.Last
	}
	if ids.highest == nil {
		ids.highest = map[string]int64{}
	}
	ids.highest[step.Session()] = id
	if step.Name != "" {
		ids.running = id
	}
	return id
}
