// Package pipes connects two processes both ways.
package pipes

import (
	"errors"
	"os"
)

// Pair is one side of a two-way connection made of pipes.
type Pair struct{ In, Out *os.File }

func (p Pair) Read(b []byte) (int, error) { return p.In.Read(b) }

func (p Pair) Write(b []byte) (int, error) { return p.Out.Write(b) }

func (p Pair) Close() error { return errors.Join(p.Out.Close(), p.In.Close()) }

// Crossed returns two pairs, each of which reads what the other writes.
func Crossed() (near, far Pair, err error) {
	if near.In, far.Out, err = os.Pipe(); err != nil {
		return near, far, err
	}
	if far.In, near.Out, err = os.Pipe(); err != nil {
		_, _ = near.Close(), far.Close()
	}
	return near, far, err
}
