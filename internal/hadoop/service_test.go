package hadoop

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"drey/internal/storage"
)

func startService(t *testing.T, name string, handlers ...http.HandlerFunc) *Service {
	var hosts []string
	for _, handler := range handlers {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		hosts = append(hosts, server.Listener.Addr().String())
	}
	service, err := loadSiteFiles(t, texts{"core-site.xml": formatSiteFile()}).newService(name, httpProtocol, hosts)
	if err != nil {
		t.Fatal(err)
	}
	return service
}

func abortConnection(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

var standbyHandlers = map[string]http.HandlerFunc{
	"ResourceManager": func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	},
	"NameNode": func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"RemoteException":{"exception":"StandbyException","message":"standby"}}`, http.StatusForbidden)
	},
}

func TestCallSurvivesAFailover(t *testing.T) {
	for name, standby := range standbyHandlers {
		var abortedCalls, standbyCalls atomic.Int32
		service := startService(t, name,
			func(w http.ResponseWriter, r *http.Request) { abortedCalls.Add(1); abortConnection(w, r) },
			func(w http.ResponseWriter, r *http.Request) {
				if standbyCalls.Add(1) == 1 {
					standby(w, r)
					return
				}
				body, _ := io.ReadAll(r.Body)
				fmt.Fprintf(w, `{"echo":"%s %s %s"}`, r.FormValue("user.name"), r.URL.Path, body)
			})
		for range 2 {
			var echo string
			err := service.Call(t.Context(), Request{Method: http.MethodPost, Path: "/a +%;#", JSON: 7}, "echo", &echo)
			if err != nil || echo != "owner /a +%;# 7" {
				t.Errorf("%s: got %q, %v", name, echo, err)
			}
		}
		if abortedCalls.Load() != 2 {
			t.Errorf("the unreachable %s was called %d times, expected 2: not once the active one is known", name, abortedCalls.Load())
		}
	}
}

func TestNoActiveServerIsUnreachable(t *testing.T) {
	for name, standby := range standbyHandlers {
		for _, handlers := range [][]http.HandlerFunc{{standby}, {abortConnection, abortConnection}} {
			var decoded any
			if err := startService(t, name, handlers...).Call(t.Context(), Request{}, "", &decoded); !errors.Is(err, storage.ErrUnreachable) {
				t.Errorf("%s: got %v, expected storage.ErrUnreachable", name, err)
			}
		}
	}
}

func TestACallWaitsForANameNodeThatIsTakingOver(t *testing.T) {
	for _, exception := range []string{
		`"exception":"RetriableException","message":"NameNode still not started"`,
		`"exception":"SecurityException","message":"Failed to obtain user group information: org.apache.hadoop.ipc.StandbyException"`,
	} {
		var calls atomic.Int32
		service := startService(t, "NameNode", abortConnection, func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) == 1 {
				http.Error(w, `{"RemoteException":{`+exception+`}}`, http.StatusForbidden)
				return
			}
			fmt.Fprint(w, "{}")
		})
		if err := service.Call(t.Context(), Request{}, "", new(any)); err != nil {
			t.Errorf("%s: %v", exception, err)
		}
	}
}

func TestTransferExcludesAnUnreachableDataNode(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	service := startService(t, "NameNode", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/live":
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, "%s", body)
		case r.URL.Query().Get("excludedatanodes") == "127.0.0.1":
			http.Redirect(w, r, "/live", http.StatusTemporaryRedirect)
		default:
			http.Redirect(w, r, closed.URL, http.StatusTemporaryRedirect)
		}
	})
	response, err := service.Transfer(t.Context(), Request{Method: http.MethodPut, Query: openRequest.Query}, io.MultiReader(strings.NewReader("content")))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if stored, _ := io.ReadAll(response.Body); string(stored) != "content" {
		t.Errorf("the DataNode got %q", stored)
	}
}

func TestReadSkipsAnObserverNameNode(t *testing.T) {
	newNameNode := func(isActiveStatus, status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/isActive" {
				w.WriteHeader(isActiveStatus)
				return
			}
			http.Error(w, body, status)
		}
	}
	for _, observer := range []http.HandlerFunc{
		newNameNode(http.StatusMethodNotAllowed, http.StatusOK, `"stale"`),
		newNameNode(http.StatusMethodNotAllowed, http.StatusNotFound, `{"RemoteException":{"exception":"FileNotFoundException","message":"stale"}}`),
		newNameNode(http.StatusServiceUnavailable, http.StatusOK, `"unconfirmed"`),
	} {
		for _, isActiveStatus := range []int{http.StatusOK, http.StatusNotFound} { // Hadoop 2 has no /isActive.
			service := startService(t, "NameNode", observer, newNameNode(isActiveStatus, http.StatusOK, `"current"`))
			service.mayHaveObserver = true
			var actual string
			if err := service.Call(t.Context(), Request{}, "", &actual); actual != "current" || err != nil {
				t.Errorf("read %q, %v, expected the active NameNode's response", actual, err)
			}
			if roles, _ := service.ProbeRoles(t.Context()); strings.HasSuffix(roles[0], "is active") {
				t.Errorf("the roles are %q", roles)
			}
		}
	}
}

func TestTransferBypassesAnObserverThatLacksTheToken(t *testing.T) {
	for _, body := range []io.Reader{nil, strings.NewReader("content")} {
		service := startService(t, "NameNode", func(w http.ResponseWriter, r *http.Request) {
			switch r.FormValue("namenoderpcaddress") {
			case "":
				http.Redirect(w, r, "/file?op=OPEN&namenoderpcaddress=pair&offset=0", http.StatusTemporaryRedirect)
			case "pair":
				http.Error(w, `{"RemoteException":{"exception":"InvalidToken","message":"token can't be found in cache"}}`, http.StatusForbidden)
			}
		})
		service.mayHaveObserver, service.rpcAddresses = true, map[string]string{service.URL().Host: "active:8020"}
		response, err := service.Transfer(t.Context(), openRequest, body)
		if body != nil && isUnreachable(err) {
			response, err = service.Transfer(t.Context(), openRequest, body)
		}
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if query := response.Request.URL.RawQuery; query != "op=OPEN&namenoderpcaddress=active%3A8020&offset=0" {
			t.Errorf("the DataNode's query is %s", query)
		}
	}
}

func TestTransferRejectsHttpFS(t *testing.T) {
	service := startService(t, "NameNode", func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Query().Has("data"):
			t.Error("a file was written")
		case r.Method == http.MethodPut:
			http.Redirect(w, r, "/file?op=CREATE&data=true", http.StatusTemporaryRedirect)
		default:
			w.Header().Set("Content-Type", "application/octet-stream")
		}
	})
	for _, method := range []string{http.MethodGet, http.MethodPut} {
		_, err := service.Transfer(t.Context(), Request{Method: method, Query: openRequest.Query}, nil) //nolint:bodyclose // it fails
		if err == nil || !strings.Contains(err.Error(), "HttpFS") {
			t.Errorf("%s: got %v", method, err)
		}
	}
}
