package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/internal/mcpwire"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/targets"
)

// Eyes show which of the server's calls reach another machine. Their watch lasts until the Set is closed or new Eyes begin theirs.
func (s *Server) Eyes() leave.Eyes {
	eyes := leave.Eyes{
		Replays: func(tool string) bool {
			reach := s.Behind.Reach(tool)
			return reach.Replayed && !reach.Remote
		},
		Renews: func(tool string) bool { return s.Behind.Reach(tool).Renews },
		Calling: func(tool string) func() leave.Proxied {
			end := s.Behind.Calling(tool)
			return func() leave.Proxied {
				call := end()
				return leave.Proxied{Real: call.Real, Replayed: call.Replayed, Hindered: call.Hindered, Refused: call.Refused}
			}
		},
	}
	if lookout := s.Lookout(); lookout != nil {
		eyes.Sockets = lookout.Look
		eyes.Watch = func(strayed func()) {
			s.stopWatching()
			s.stopWatching = lookout.Watch(false, strayed)
		}
	}
	return eyes
}

// Lookout is on the server's processes, or is nil if they are not known. except are processes of our own among them.
func (s *Server) Lookout(except ...int) *targets.Lookout {
	switch {
	case s.Spec.PID != 0:
		return targets.LookoutOn(s.Spec.PID)
	case s.Spec.Owned() && s.set.options.Fleet == nil:
		return s.set.Keeper.Lookout(except...)
	}
	return nil
}

// surveyFor bounds a survey that is no audit's.
const surveyFor = 20 * time.Second

// Survey looks for calls that work, on a session of its own, until enough says that it may stop.
func (s *Server) Survey(ctx context.Context, enough func(*survey.Survey) bool) (_ *survey.Survey, err error) {
	const name, user, owner = "server", "user", "survey"
	sc := s.set.Scenario
	server, err := s.Direct().Pool()
	if err != nil {
		return nil, err
	}
	server.Env = append(slices.Clip(server.Env), s.set.Keeper.Marker(owner))
	folder, err := toolargs.NewFolder()
	if err != nil {
		return nil, err
	}
	own := pool.New(pool.Options{HandshakeTimeout: s.set.Startup()})
	defer func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		_ = own.Shutdown(closing) // the keeper ends whatever this leaves
		err = s.set.Scrubbed(errors.Join(err, s.set.Keeper.End(owner), targets.RemoveFolder(folder)))
	}()
	if err := own.SetServer(name, server); err != nil {
		return nil, err
	}
	if grants := s.Credentials.Current(); len(grants) > 0 && !s.Stdio() && grants[0].Access != "" {
		own.SetToken(name, user, grants[0].Access)
	}
	client := own.Client(name, user)
	listing, cancel := context.WithTimeout(ctx, s.set.Startup()+sc.Timeout)
	defer cancel()
	listed, err := rawTools(listing, client)
	if err != nil {
		return nil, err
	}
	found := survey.New(survey.Options{Entries: survey.Tools(listed), Terms: sc.Terms(), Eyes: s.Eyes(), Folder: folder,
		Send: func(ctx context.Context, e *survey.Entry, args toolargs.Args, word string) survey.Reply {
			ctx, cancel := context.WithTimeout(ctx, sc.Timeout)
			defer cancel()
			reply := sendThrough(ctx, client, e.Operation(args), word)
			reply.Text = s.set.Secrets.Scrub(reply.Text)
			return reply
		}})
	defer s.stopWatching()
	began := time.Now()
	found.Run(ctx, func(e *survey.Entry) bool { return e.ReadOnly || !leave.Destroys(e.Tool) }, func() bool { return time.Since(began) > surveyFor || enough(found) })
	return found, ctx.Err()
}

// rawTools keeps the schemas and the hints as the server wrote them.
func rawTools(ctx context.Context, client *pool.Client) (tools []gjson.Result, err error) {
	info, err := client.Info(ctx)
	if err != nil {
		return nil, err
	}
	var params []byte
	var pager mcpwire.Pager
	for {
		raw, err := client.Do(ctx, pool.Request{Method: "tools/list", Params: params, Idempotent: true}, nil)
		if err != nil {
			return nil, err
		}
		tools = append(tools, gjson.GetBytes(raw, "tools").Array()...)
		cursor, more, err := pager.Next(info.Protocol, gjson.ParseBytes(raw))
		if !more {
			return tools, err
		}
		params = content.Encode(map[string]string{"cursor": cursor})
	}
}

func sendThrough(ctx context.Context, client *pool.Client, op scenario.Operation, word string) survey.Reply {
	method, params := op.Request()
	began := time.Now()
	raw, err := client.Do(ctx, pool.Request{Method: method, Name: op.Tool, Params: []byte(strings.ReplaceAll(params, toolargs.Mark, word))}, nil)
	reply := survey.Reply{Result: gjson.ParseBytes(raw), Took: time.Since(began)}
	_, byProtocol := errors.AsType[*pool.RPCError](err)
	switch {
	case reply.Result.Get("isError").Bool():
		reply.Errored, reply.Text = true, content.Of(method, reply.Result).Text
	case err != nil:
		reply.Errored, reply.Text = byProtocol, err.Error()
	default:
		reply.OK = true
	}
	return reply
}

type choicesKey struct{}

// A choice is what to call on one server, with a note for the user.
type choice struct {
	op   scenario.Operation
	note string
}

// ChoosingOnce has every arm and round under the context call what the first of them chose.
func ChoosingOnce(ctx context.Context) context.Context {
	return context.WithValue(ctx, choicesKey{}, new(sync.Map))
}

// ChooseCalls says what to call when the scenario does not, with a note for the user if one is due.
// title is who listed the tools.
func (s *Server) ChooseCalls(ctx context.Context, title string, tools []mcp.Tool, length CallLength) (mix []scenario.Operation, note string, err error) {
	if s.builtIn != nil {
		return s.builtInMix(tools, length), "", nil
	}
	choices, remembers := ctx.Value(choicesKey{}).(*sync.Map)
	if !remembers {
		choices = new(sync.Map)
	}
	once, _ := choices.LoadOrStore(s.Index, sync.OnceValues(func() (choice, error) { return s.choose(ctx, title, tools) }))
	chosen, err := once.(func() (choice, error))()
	return []scenario.Operation{chosen.op}, chosen.note, err
}

func choiceOf(e *survey.Entry) choice {
	why := "the server marks read-only"
	if !e.ReadOnly {
		why = "--tools allows"
	}
	return choice{e.Operation(e.Args), fmt.Sprintf("No tool was named, so the calls go to %s, which %s. Choose another with --tool and --args.", text.Line(e.Name, 80), why)}
}

func (s *Server) likeliest(tools []mcp.Tool) (*survey.Entry, error) {
	folder, err := toolargs.NewFolder()
	if err != nil {
		return nil, err
	}
	listed := gjson.ParseBytes(content.Encode(tools)).Array()
	return survey.New(survey.Options{Entries: survey.Tools(listed), Terms: s.set.Scenario.Terms(), Folder: folder}).Likeliest(), targets.RemoveFolder(folder)
}

func (s *Server) choose(ctx context.Context, title string, tools []mcp.Tool) (choice, error) {
	sc := s.set.Scenario
	lists := choice{op: scenario.Operation{Method: "tools/list", Weight: 1}}
	if sc.Terms().NoTools() {
		lists.note = "No tool is called, so the load is lists and sessions."
		return lists, nil
	}
	// A trial takes a session and calls of its own, beside the very ones that the user asked for.
	if sc.LoadAsked {
		if e, err := s.likeliest(tools); err != nil {
			return choice{}, err
		} else if e != nil {
			return choiceOf(e), nil
		}
	}
	// The survey's folder and its server's ids do not outlive it.
	lasting := func(e *survey.Entry) bool { return !e.Args.Temporary() && len(e.Args.Borrowed()) == 0 }
	best := func(found *survey.Survey) *survey.Entry {
		return found.Best(func(e *survey.Entry) bool { return lasting(e) && (sc.LoadAsked || found.Gate.Free(e.Name)) })
	}
	found, err := s.Survey(ctx, func(found *survey.Survey) bool { e := best(found); return e != nil && e.Took <= survey.Quick })
	if err != nil {
		return choice{}, fmt.Errorf("%s: while looking for a tool to call: %w; name one with --tool", title, err)
	}
	if e := best(found); e != nil {
		return choiceOf(e), nil
	}
	problem := found.Obstacle()
	if e := found.Best(lasting); e != nil {
		problem = fmt.Sprintf("%s is not put under load unasked: %s; ask for load with --tool or --rate", text.Line(e.Name, 80), found.Gate.Cap(e.Name).Why)
	} else if len(found.Working()) > 0 {
		problem = "the tools that work need an id or a file; name one with --tool and --args"
	}
	switch {
	case sc.ListsWillDo:
		lists.note = "No tool is called, so the load is lists and sessions: " + problem + "."
		return lists, nil
	case len(found.Working()) == 0 && slices.ContainsFunc(found.Entries, func(e *survey.Entry) bool { return e.Tries > 0 }):
		return choice{}, fmt.Errorf("%s: %s", title, problem)
	}
	return choice{}, scenario.Usagef("%s: %s. %s", title, problem, ListTools(tools))
}

// Survey starts the scenario's first upstream, and tries all of its tools that have leave.
func Survey(ctx context.Context, sc *scenario.Scenario) (found *survey.Survey, err error) {
	set, err := Open(ctx, sc, Options{})
	if err != nil {
		return nil, err
	}
	defer func() { err = set.Scrubbed(errors.Join(err, set.Close())) }()
	return set.Servers[0].Survey(ctx, func(*survey.Survey) bool { return false })
}
