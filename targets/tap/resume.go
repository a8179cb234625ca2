package tap

import (
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/results/journal"
)

// idsKept bounds the mcpwire.Event ids remembered of one stream. A client resumes from
// the last that reached it, which a cut may leave a few behind the tap's.
const idsKept = 8

// bookmark is a place from which a stream can be resumed.
type bookmark struct {
	session int64
	eventID string
}

// suspended is what a stream still owed when it ended.
type suspended struct {
	exchanges []*exchange
	eventIDs  []string
	retry     time.Duration
}

// bookmarks forgets an entry after one to two times keptAfterLoss, as most are never asked for.
type bookmarks struct {
	mu           sync.Mutex
	newer, older map[bookmark]*suspended
	turned       time.Time
}

func (b *bookmarks) put(session int64, s *suspended) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.turned) > keptAfterLoss {
		b.newer, b.older, b.turned = map[bookmark]*suspended{}, b.newer, time.Now()
	}
	for _, id := range s.eventIDs {
		b.newer[bookmark{session, id}] = s
	}
}

func (b *bookmarks) take(at bookmark) *suspended {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := b.newer[at]
	if s == nil {
		s = b.older[at]
	}
	if s != nil {
		for _, id := range s.eventIDs {
			delete(b.newer, bookmark{at.session, id})
			delete(b.older, bookmark{at.session, id})
		}
	}
	return s
}

// note remembers what an event says about resuming the post's stream.
func (p *post) note(e mcpwire.Event) {
	if len(e.ID) == 0 && e.Retry == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(e.ID) > 0 {
		p.eventIDs = append(p.eventIDs[max(0, len(p.eventIDs)+1-idsKept):], string(e.ID))
	}
	if e.Retry > 0 {
		p.retry = e.Retry
	}
}

// suspend keeps the post's unanswered requests for a GET to take up. It reports
// whether there can be one, and how long the server asked the client to wait first.
func (p *post) suspend() (resumable bool, retry time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.eventIDs) == 0 {
		return false, 0
	}
	var owed []*exchange
	for _, x := range p.exchanges {
		if x.owed() {
			owed = append(owed, x)
		}
	}
	if len(owed) > 0 {
		p.link.tap.bookmarks.put(p.base.Session, &suspended{owed, p.eventIDs, p.retry})
	}
	return true, p.retry
}

// resume makes a GET whose stream has opened carry the requests that it came for.
func (p *post) resume() {
	if p.resumesAfter == "" {
		return
	}
	t := p.link.tap
	// The link's lock keeps its end from missing the requests that are added here.
	p.link.mu.Lock()
	defer p.link.mu.Unlock()
	if p.link.ended {
		return
	}
	s := t.bookmarks.take(bookmark{p.base.Session, p.resumesAfter})
	if s == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.eventIDs, p.retry = []string{p.resumesAfter}, s.retry
	for _, old := range s.exchanges {
		x := &exchange{tap: t, event: old.event, id: old.id}
		x.event.Kind, x.event.Conn = journal.Resumed, p.link.number
		x.open()
		p.exchanges = append(p.exchanges, x)
	}
}
