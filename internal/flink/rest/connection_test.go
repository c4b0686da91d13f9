package rest

import (
	"context"
	"errors"
	"net"
	"testing"
)

func TestWaitForDisconnectNeedsAClosedConnectionAndARefusedOne(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, results := New("http://"+listener.Addr().String(), nil), make(chan error)
	acceptConnection := func() net.Conn {
		connection, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		return connection
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() { results <- client.WaitForDisconnect(ctx) }()
	defer acceptConnection().Close()
	cancel()
	if err := <-results; !errors.Is(err, context.Canceled) {
		t.Errorf("after a cancellation, WaitForDisconnect returned %v", err)
	}

	go func() { results <- client.WaitForDisconnect(t.Context()) }()
	acceptConnection().Close()
	second := acceptConnection()
	listener.Close()
	second.Close()
	if err := <-results; err != nil {
		t.Errorf("after the server's exit, WaitForDisconnect returned %v", err)
	}
	if client.WaitForDisconnect(t.Context()) == nil {
		t.Error("WaitForDisconnect succeeded without a first connection")
	}
}
