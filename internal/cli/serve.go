package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"

	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"drey/internal/project"
	"drey/internal/server"
	"drey/internal/server/access"
	"drey/internal/supervisor"
)

const (
	defaultListenAddress = "127.0.0.1:8470"
	clientSecretVariable = "DREY_OIDC_CLIENT_SECRET"
)

type serveFlags struct {
	listenAddress, certFile, keyFile, logFormat string
	issuer, clientID, groupsClaim               string
	hosts, otherJobFiles                        []string
}

func (a *app) newServeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Recover failed jobs, and serve a web page and metrics",
		Long: "Monitors every job, recovers failed jobs from their newest checkpoints, runs the job file's schedules\n" +
			"and sends its alerts. It never deploys, and never starts a job that a user has stopped.",
		Args: cobra.NoArgs,
	}
	var f serveFlags
	flags := command.Flags()
	flags.StringVar(&f.listenAddress, "listen", defaultListenAddress, "the `HOST:PORT` to listen on")
	flags.StringArrayVar(&f.hosts, "host", nil, "another `name` under which users reach the page, such as a proxy's")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `file`")
	flags.StringVar(&f.keyFile, "tls-key", "", "the PEM `file` with the certificate's key")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `format` of the log on standard error: text or json")
	flags.StringArrayVar(&f.otherJobFiles, "project", nil, "also supervise and show the project of this job `file`; may be repeated")
	flags.StringVar(&f.issuer, "oidc-issuer", "", "let users sign in through the OpenID Connect provider at this `URL`")
	flags.StringVar(&f.clientID, "oidc-client-id", "", "drey's client `id` at that provider; its secret is read from $"+clientSecretVariable)
	flags.StringVar(&f.groupsClaim, "oidc-groups-claim", "groups", "the `claim` of the ID token that lists a user's groups")
	command.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	command.MarkFlagsRequiredTogether("oidc-issuer", "oidc-client-id")
	command.RunE = func(*cobra.Command, []string) error {
		return a.runServer(command.Root().Context(), command.Context(), f)
	}
	command.AddCommand(a.newTokenCommand())
	return command
}

func (a *app) runServer(ctx, startupCtx context.Context, f serveFlags) error {
	logger, err := server.NewLogger(a.progress.stream, f.logFormat, a.progress.secrets)
	if err != nil {
		return usageErrorf("--log-format: %v", err)
	}
	a.progress.logger = logger
	listener, page, names, err := f.openListener()
	if err != nil {
		return err
	}
	defer listener.Close()
	httpServer := &server.Server{AllowedHosts: names}
	var projectNames []string
	fragment := url.Values{}
	for _, paths := range append([][]string{a.jobFilePaths}, slices.Collect(slices.Chunk(f.otherJobFiles, 1))...) {
		served, err := a.openServedProject(startupCtx, paths, logger)
		if err != nil {
			return err
		}
		name := served.Project().File.Project
		if slices.Contains(projectNames, name) {
			return usageErrorf("two job files have project: %s; give each project to drey serve once, under a name of its own", name)
		}
		if fragment.Add("token", served.Tokens.Full); len(f.otherJobFiles) > 0 {
			served.Logger = logger.With("project", name)
		}
		httpServer.Projects, projectNames = append(httpServer.Projects, served), append(projectNames, name)
	}
	if httpServer.SignIn, err = f.configureSignIn(ctx, projectNames[0]); err != nil {
		return err
	}
	if page.Scheme == "http" && !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		logger.Warn("--tls-cert is not set, so tokens are sent unencrypted")
	}
	// Logs are stored and shared, so only a terminal gets the tokens.
	if message := "supervising " + strings.Join(projectNames, ", "); a.progress.terminal != nil {
		logger.Info(message, "url", page.String()+"#"+fragment.Encode())
	} else {
		logger.Info(message+"; drey serve token prints the token", "url", page.String())
	}
	return httpServer.Run(ctx, listener)
}

func (a *app) openServedProject(ctx context.Context, jobFilePaths []string, logger *slog.Logger) (server.Project, error) {
	const maxTokenAge = 5 * time.Second
	own := *a
	own.jobFilePaths = jobFilePaths
	jobSupervisor, err := supervisor.New(ctx, supervisor.Options{
		Open: func() (*project.Project, error) {
			p, err := own.loadProject()
			return p.Project, err
		},
		Logger: logger, OperationTimeout: time.Duration(a.timeout), PollInterval: time.Second,
	})
	if err != nil {
		return server.Project{}, err
	}
	tokens, err := loadTokens(ctx, jobSupervisor.Project().File.Project)
	return server.Project{Supervisor: jobSupervisor, Authenticator: &access.Authenticator{Tokens: tokens, MaxTokenAge: maxTokenAge}}, err
}

// configureSignIn returns nil without --oidc-issuer. The session secret is stored beside the tokens of projectName.
func (f serveFlags) configureSignIn(ctx context.Context, projectName string) (*access.SignIn, error) {
	if f.issuer == "" {
		return nil, nil
	}
	issuer, err := url.Parse(f.issuer)
	isLoopback := err == nil && (issuer.Hostname() == "localhost" || net.ParseIP(issuer.Hostname()).IsLoopback())
	if err != nil || issuer.Scheme != "https" && !isLoopback {
		return nil, usageErrorf("--oidc-issuer is %q; write the provider's https URL, without /.well-known", f.issuer)
	}
	signIn := &access.SignIn{Issuer: f.issuer, ClientID: f.clientID, ClientSecret: os.Getenv(clientSecretVariable), GroupsClaim: f.groupsClaim}
	dir, err := access.TokenDir(projectName)
	if err == nil {
		signIn.SessionSecret, err = access.LoadSessionSecret(ctx, dir)
	}
	return signIn, err
}

// openListener returns the listener, the page's URL and the allowed Host values.
func (f serveFlags) openListener() (listener net.Listener, page url.URL, names access.AllowedHosts, err error) {
	host, _, err := net.SplitHostPort(f.listenAddress)
	if err != nil {
		return nil, page, nil, usageErrorf("--listen is %q; write HOST:PORT, such as %s", f.listenAddress, defaultListenAddress)
	}
	hostname, _ := os.Hostname()
	names = append(names, hostname, host)
	for _, name := range f.hosts {
		if strings.ContainsAny(name, ":/") {
			return nil, page, nil, usageErrorf("--host is %q; write the name alone, with no scheme or port", name)
		}
		names = append(names, name)
	}
	var certificate tls.Certificate
	if f.certFile != "" || f.keyFile != "" {
		if certificate, err = tls.LoadX509KeyPair(f.certFile, f.keyFile); err != nil {
			return nil, page, nil, usageErrorf("cannot use --tls-cert and --tls-key: %v", err)
		}
	}
	if listener, err = net.Listen("tcp", f.listenAddress); err != nil {
		return nil, page, nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		host = hostname
	}
	page = url.URL{Scheme: "http", Host: net.JoinHostPort(host, strconv.Itoa(bound.Port)), Path: "/"}
	if certificate.Leaf != nil {
		page.Scheme, names = "https", append(names, certificate.Leaf.DNSNames...)
		listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
	}
	return listener, page, names, nil
}
