//go:build linux

package acceptance

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// wrapper is a stdio server around the API at $API and the line-echoing database at $DATABASE. It is sound but for its flaws.
type wrapper struct {
	flaws  []string
	broken atomic.Bool

	mu       sync.Mutex // guards database
	database net.Conn
}

func (w *wrapper) has(flaw string) bool { return slices.Contains(w.flaws, flaw) }

func wrap(flaws []string) {
	w := &wrapper{flaws: flaws}
	if w.has("dies-of-proxies") && os.Getenv("HTTPS_PROXY") != "" {
		log.Fatal("proxies are not supported")
	}
	s := mcp.NewServer(&mcp.Implementation{Name: "wrapper", Version: "1"}, nil)
	type city struct {
		City string `json:"city"`
	}
	add := func(name string, reads bool, run func(context.Context, string) (string, error)) {
		mcp.AddTool(s, &mcp.Tool{Name: name, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: reads, DestructiveHint: new(false), OpenWorldHint: new(name == "forecast")}},
			func(ctx context.Context, _ *mcp.CallToolRequest, in city) (*mcp.CallToolResult, any, error) {
				words, err := run(ctx, in.City)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: words}}}, nil, err
			})
	}
	add("clock", true, func(context.Context, string) (string, error) { return "noon", nil })
	if os.Getenv("API") != "" {
		add("forecast", true, w.forecast)
		add("book", false, w.book)
	}
	if os.Getenv("DATABASE") != "" {
		add("history", true, w.query)
	}
	if err := s.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
		log.Print(err)
	}
}

func (w *wrapper) forecast(ctx context.Context, city string) (string, error) {
	words, err := w.ask(ctx, http.MethodGet, city)
	for tries := 1; err != nil && tries < 20 && w.has("storms"); tries++ {
		words, err = w.ask(ctx, http.MethodGet, city)
	}
	if err != nil && w.has("swallows") {
		return "no forecast", nil
	}
	return words, err
}

func (w *wrapper) book(ctx context.Context, city string) (string, error) {
	words, err := w.ask(ctx, http.MethodPost, city)
	if _, lost := errors.AsType[*net.OpError](err); lost && w.has("doubles") {
		return w.ask(ctx, http.MethodPost, city)
	}
	return words, err
}

func (w *wrapper) ask(ctx context.Context, method, city string) (words string, err error) {
	if w.broken.Load() || w.has("shuns-proxies") && os.Getenv("HTTPS_PROXY") != "" {
		return "", errors.New("the API is down")
	}
	defer func() { w.broken.CompareAndSwap(false, err != nil && w.has("gives-up")) }()
	if w.has("clings") {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, 4*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, os.Getenv("API")+"/weather", nil)
	if err != nil {
		return "", err
	}
	// The key is in no variable and no argument, and errors repeat the URL.
	request.URL.RawQuery = fmt.Sprintf("api_key=%s&city=%x", plantedKey, city)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s gave %s", request.URL, reply.Status)
	}
	return string(body), err
}

func (w *wrapper) query(_ context.Context, city string) (row string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.database == nil {
		if w.database, err = net.Dial("tcp", os.Getenv("DATABASE")); err != nil {
			return "", err
		}
	}
	_ = w.database.SetDeadline(time.Now().Add(2 * time.Second))
	fmt.Fprintf(w.database, "%x\n", city)
	if row, err = bufio.NewReader(w.database).ReadString('\n'); err != nil && !w.has("gives-up") {
		w.database.Close()
		w.database = nil
	}
	return row, err
}
