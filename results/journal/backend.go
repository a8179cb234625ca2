package journal

import "time"

// Behind is what happened between a server and one backend during a step of a probe. It holds no header, path, query or body.
type Behind struct {
	Tool string `json:"tool"`
	Host string `json:"host"`
	// Did is what the backend did, and is empty if it worked.
	Did Conduct `json:"did,omitempty"`
	// Status is that of Refuses, and RetryAfter what it asked for.
	Status     int           `json:"status,omitempty"`
	RetryAfter time.Duration `json:"retry_after_ns,omitempty"`
	// Requests are the first that the server sent meanwhile, and Count is all of them.
	Requests []Asked `json:"requests,omitempty"`
	Count    int     `json:"count,omitempty"`
	// Usual is the most requests of one route in a call while the backend works.
	Usual int `json:"usual,omitempty"`
}

// Conduct is a way in which a backend fails.
type Conduct string

// LosesReplies resets a connection after a request that may write has arrived, and Resets before any has.
const (
	Refuses      Conduct = "refuses"
	Silent       Conduct = "silent"
	Resets       Conduct = "resets"
	LosesReplies Conduct = "loses-replies"
)

// Asked is one request to a backend. With no Method it is an attempt to connect, or bytes for a database.
type Asked struct {
	// After counts from the start of the step.
	After  time.Duration `json:"after_ns"`
	Conn   int64         `json:"conn"`
	Method string        `json:"method,omitempty"`
	// Route numbers the step's methods and paths from 1, and Key its idempotency keys; 0 is none.
	Route int `json:"route,omitempty"`
	Key   int `json:"key,omitempty"`
	// Writes is true of a POST or a PATCH that is no GraphQL query.
	Writes bool `json:"writes,omitempty"`
	// Left is true if the server gave up on it while the backend was silent.
	Left bool `json:"left,omitempty"`
}

// Steps of the probes behind a server. Each has Behind.
const (
	// Abandoned is a call that was cancelled while its backend was silent. Took is how long we then watched.
	Abandoned Step = "abandoned"
	// Bystander is a call of a tool that does not use the backend, while that is silent.
	Bystander Step = "bystander"
	// InTurn is N calls, one after the other, while the backend works.
	InTurn Step = "in-turn"
)
