package oserr

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"testing"
)

func TestRealErrorsAreRecognised(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	_, _, _ = server.(*net.TCPConn).SetLinger(0), server.Close(), listener.Close()
	_, err = client.Read(make([]byte, 1))
	// Wine ends a read in EOF, and shows the reset only to a write.
	for runtime.GOOS == "windows" && (err == nil || errors.Is(err, io.EOF)) {
		_, err = client.Write([]byte{0})
	}
	if !Reset(err) || Refused(err) {
		t.Errorf("a reset: %v", err)
	}
	if _, err := net.Dial("tcp", listener.Addr().String()); !Refused(err) || Reset(err) || OutOfPorts(err) {
		t.Errorf("a closed port: %v", err)
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	if _, err := writer.Write([]byte{0}); !BrokenPipe(err) || OutOfFiles(err) {
		t.Errorf("a pipe with no reader: %v", err)
	}
}
