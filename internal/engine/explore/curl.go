package explore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
)

// The script holds no address and no token, so that it can go into a bug report as it is.
const scriptHead = `#!/usr/bin/env bash
# %s: %s
#
# usage: bash THIS-FILE URL
# If the server wants tokens, put them in TOKEN0, TOKEN1 and so on.
url=${1:?give the URL of the server}
dir=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null; rm -r "$dir"' EXIT

# send SESSION USER CURL-ARGUMENTS... becomes curl, so call it in parentheses or in the background.
send() {
  local id token=TOKEN$2 headers=(-H 'Accept: application/json, text/event-stream' -H 'Content-Type: application/json')
  id=$(sed -n 's/^mcp-session-id: *//Ip' "$dir/$1" 2>/dev/null | tr -d '\r')
  [[ -z $id ]] || headers+=(-H "Mcp-Session-Id: $id")
  [[ -z ${!token} ]] || headers+=(-H "Authorization: Bearer ${!token}")
  exec curl -sSN --max-time 90 -w '[HTTP %%{http_code}]\n' "${headers[@]}" "${@:3}" "$url"
}
`

// script is a history over streamable HTTP, as it is being written as curl commands.
type script struct {
	strings.Builder
	revision string
	// opens has the step that opened each session.
	opens map[string]play.Step
	// named has the steps that others refer to, and ids their JSON-RPC ids.
	named   map[string]play.Step
	ids     map[string]any
	numbers play.IDs
}

// Script is the history as a shell script of curl commands.
func (f File) Script(summary string) []byte {
	s := &script{revision: f.Revision, opens: map[string]play.Step{}, named: map[string]play.Step{}, ids: map[string]any{}}
	fmt.Fprintf(s, scriptHead, f.Check, text.Line(summary, 200))
	for _, lookup := range f.Lookups {
		fmt.Fprintf(s, "# Replace {{%s}} below with %s of what the tool %s replies.\n", lookup.Name, text.Line(lookup.Path, 80), text.Line(lookup.Tool, 80))
	}
	for i, step := range f.Steps {
		s.say(fmt.Sprintf("%d. %s %s", i+1, step.Do, cmp.Or(step.Of, step.Tool, step.Method, step.On)))
		s.write(step, i+1)
	}
	s.say("Afterwards: does it still answer?")
	for _, step := range f.Steps {
		if step.Name != "" && step.Do != journal.DoListen {
			s.write(play.Of(step.Name, journal.DoAwait), 0)
		}
	}
	s.line("sleep 1")
	s.write(ping, 0)
	if f.ThenConnect {
		s.say("Afterwards: can a new client connect?")
		s.open(play.On("new", journal.DoOpen))
	}
	return []byte(s.String())
}

func (s *script) line(words ...string) { s.WriteString(strings.Join(words, " ") + "\n") }

func (s *script) say(words string) {
	s.line("\necho", quote("== "+text.Line(words, 100)))
}

// send writes one curl command. Its arguments are quoted already.
func (s *script) send(step play.Step, arguments ...string) {
	user := s.opens[step.Session()].User
	if step.Manner == journal.Borrowed {
		user = step.User
	}
	command := fmt.Sprint("send ", step.Session(), " ", user, " -H 'MCP-Protocol-Version: ", s.revision, "' ", strings.Join(arguments, " "))
	if step.Name == "" {
		s.line("(" + command + ")")
		return
	}
	s.named[step.Name] = step
	s.line(command, `> >(tee "$dir/stream-`+step.Name+`") &`)
	s.line("pid_" + step.Name + "=$!; sleep 0.01")
}

func (s *script) post(step play.Step, method string, params bare.Object, asks bool, arguments ...string) {
	message := bare.Object{"jsonrpc": "2.0", "method": method, "params": params}
	if asks {
		var id any = s.numbers.Next(step)
		if s.opens[step.Session()].Manner == journal.TextIDs {
			id = fmt.Sprint(id)
		}
		message["id"], s.ids[step.Name] = id, id
	}
	if s.revision == bare.Modern {
		params["_meta"] = bare.Object{"io.modelcontextprotocol/protocolVersion": bare.Modern, "io.modelcontextprotocol/clientCapabilities": bare.Object{}}
		arguments = append(arguments, "-H "+quote("Mcp-Method: "+method))
		if name, named := cmp.Or(params["name"], params["uri"]).(string); named {
			arguments = append(arguments, "-H "+quote("Mcp-Name: "+text.Line(name, 500)))
		}
	}
	body := string(content.Encode(message))
	before, after, filled := strings.Cut(body, "{{fill}}")
	data := "-d " + quote(body)
	if filled {
		data = fmt.Sprintf(`--data-binary @<(printf %%s %s; yes 'aé€😀 ' | head -n %d | tr -d '\n'; printf %%s %s)`, quote(before), step.Fill/11, quote(after))
	}
	s.send(step, append(arguments, data)...)
}

// quote keeps JSON readable, where backslashes would not.
func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func (s *script) write(step play.Step, number int) {
	of := s.named[step.Of]
	switch step.Do {
	case journal.DoOpen:
		s.open(step)
	case journal.DoPing, journal.DoList, journal.DoCall, journal.DoRequest, journal.DoNotify:
		s.request(step, number)
	case journal.DoTear:
		s.send(step, `--max-time 0.3 -H 'Content-Length: 60' -d '{"jsonrpc":"2.0","id":0,"met'`)
	case journal.DoListen:
		step.Name = cmp.Or(step.Name, fmt.Sprint("stream", number))
		if s.revision == bare.Modern {
			s.post(step, "subscriptions/listen", bare.Object{"notifications": bare.Object{"toolsListChanged": true}}, true)
		} else {
			s.send(step, "-i")
		}
		s.line("sleep 0.3")
	case journal.DoAwait:
		const glance = 50 * time.Millisecond
		glances := (5*time.Second + time.Duration(of.Usual)) / glance
		s.line(fmt.Sprintf(`for _ in {1..%d}; do kill -0 "$pid_%s" 2>/dev/null || break; sleep %.2f; done`, glances, step.Of, glance.Seconds()))
	case journal.DoCancel:
		if s.revision != bare.Modern {
			s.post(play.On(of.On, step.Do), "notifications/cancelled", bare.Object{"requestId": s.ids[step.Of]}, false)
			break
		}
		fallthrough
	case journal.DoHangUp, journal.DoDrop:
		s.line(`kill "$pid_` + step.Of + `" 2>/dev/null`)
	case journal.DoResume:
		s.send(play.On(of.On, step.Do), `--max-time 2 -H "Last-Event-ID: $(sed -n 's/^id: *//p' "$dir/stream-`+step.Of+`" | head -n 1 | tr -d '\r')"`)
	case journal.DoDelete:
		s.send(step, "-X DELETE")
	case journal.DoLeave:
		for _, name := range slices.Sorted(maps.Keys(s.named)) {
			if s.named[name].Session() == step.Session() {
				s.line(`kill "$pid_` + name + `" 2>/dev/null`)
			}
		}
	case journal.DoSignal:
		s.line(`kill -TERM "${SERVER_PID:?put the process id of the server in SERVER_PID}"; sleep 3; ps -p "$SERVER_PID"`)
	case journal.DoRestart:
		s.line(`read -rp 'Kill the server, start it again, and press Enter. '`)
	case journal.DoUpset:
		s.line(`read -rp 'Kill the server behind the gateway, or end its sessions, and press Enter once it is back. '`)
	case journal.DoRepeat:
		s.line("echo 'Run this script ten times, and count the descriptors and children of the server.'")
	case journal.DoRest:
		s.line("echo 'Watch the CPU that the server uses.'")
		fallthrough
	default:
		s.line(fmt.Sprintf("sleep %.3f", time.Duration(step.For).Seconds()))
	}
}

func (s *script) open(step play.Step) {
	s.opens[step.Session()] = step
	if step.Manner == journal.Early {
		return
	}
	if s.revision == bare.Modern {
		s.post(step, "server/discover", bare.Object{}, true)
		return
	}
	s.post(step, "initialize", bare.Object{"protocolVersion": s.revision, "capabilities": step.Capabilities(), "clientInfo": bare.Object{"name": "curl", "version": "1"}},
		true, `-D "$dir/`+step.Session()+`"`)
	if step.Name != "" {
		s.line("sleep 0.1")
	}
	if step.Manner != journal.Half {
		s.post(play.On(step.On, step.Do), "notifications/initialized", bare.Object{}, false)
	}
}

func (s *script) request(step play.Step, number int) {
	method, params := step.Method, bare.Object{}
	args := json.RawMessage(strings.ReplaceAll(cmp.Or(string(step.Args), "{}"), "{{id}}", fmt.Sprint("step-", number)))
	switch {
	case step.Do == journal.DoPing && s.revision != bare.Modern:
		method = "ping"
	case step.Do == journal.DoPing || step.Do == journal.DoList:
		method = "tools/list"
	case step.Tool != "":
		method, params = "tools/call", bare.Object{"name": step.Tool, "arguments": args}
	default:
		_ = json.Unmarshal(args, &params) // they were sent, so they are an object
	}
	var arguments []string
	switch step.Manner {
	case journal.Gzip:
		arguments = []string{"--compressed"}
	case journal.Forged:
		s.opens["stranger"], step.On = s.opens[step.Session()], "stranger"
		arguments = []string{"-H 'Mcp-Session-Id: never-issued'"}
	case journal.Raised:
		arguments = []string{"-o /dev/null"}
	}
	s.post(step, method, params, step.Do != journal.DoNotify, arguments...)
}
