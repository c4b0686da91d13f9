package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"drey/internal/server/access"
	"drey/internal/spec"
)

func loadTokens(ctx context.Context, project string) (access.Tokens, error) {
	dir, err := access.TokenDir(project)
	if err != nil {
		return access.Tokens{}, fmt.Errorf("cannot locate the token directory: %w", err)
	}
	return access.LoadTokens(ctx, dir)
}

type tokenResult struct {
	// Token is the bearer token for the web page and the API.
	Token string `json:"token"`
}

func (a *app) newTokenCommand() *cobra.Command {
	command := &cobra.Command{Use: "token", Short: "Print the token for the web page and the API", Args: cobra.NoArgs}
	readOnly := command.Flags().Bool("read-only", false, "print the read-only token, for a dashboard or Prometheus")
	command.RunE = a.withJobFile(func(ctx context.Context, p openProject, _ []string) error {
		tokens, err := loadTokens(ctx, p.File.Project)
		if err != nil {
			return err
		}
		token := tokens.Full
		if *readOnly {
			token = tokens.ReadOnly
		}
		return a.printResult(tokenResult{token}, func(w *textWriter, result tokenResult) { w.printf("%s\n", result.Token) })
	})
	command.AddCommand(a.newCreateTokenCommand(), a.newListTokensCommand(), a.newRevokeTokenCommand())
	return command
}

func (a *app) newCreateTokenCommand() *cobra.Command {
	command := &cobra.Command{Use: "create NAME", Short: "Create a named token, and print it once", Args: cobra.ExactArgs(1)}
	var permission spec.Permission
	var lifetime durationFlag
	command.Flags().TextVar(&permission.Role, "role", spec.Viewer, "its `role`: viewer, operator or admin")
	command.Flags().StringArrayVar(&permission.Jobs, "jobs", nil, "limit it to the jobs that match this `pattern`; may be repeated")
	command.Flags().Var(&lifetime, "expires", "let it expire after this duration, such as 90d")
	command.RunE = a.withJobFile(func(ctx context.Context, p openProject, names []string) error {
		token, err := access.CreateToken(ctx, p.Project, names[0], permission, time.Duration(lifetime))
		if err != nil {
			return err
		}
		return a.printResult(token, func(w *textWriter, token access.CreatedToken) { w.printf("%s\n", token.Token) })
	})
	return command
}

func (a *app) newListTokensCommand() *cobra.Command {
	return &cobra.Command{Use: "list", Short: "List the named tokens", Args: cobra.NoArgs, RunE: a.withJobFile(a.printTokens)}
}

func (a *app) newRevokeTokenCommand() *cobra.Command {
	return &cobra.Command{
		Use: "revoke NAME", Short: "Revoke a named token, and list the others", Args: cobra.ExactArgs(1),
		RunE: a.withJobFile(func(ctx context.Context, p openProject, names []string) error {
			if err := access.RevokeToken(ctx, p.Project, names[0]); err != nil {
				return err
			}
			return a.printTokens(ctx, p, nil)
		}),
	}
}

func (a *app) printTokens(ctx context.Context, p openProject, _ []string) error {
	tokens, err := access.ListTokens(ctx, p.Project)
	if err != nil {
		return err
	}
	return a.printResult(tokens, func(w *textWriter, tokens []access.NamedToken) {
		table := [][]string{{"NAME", "ROLE", "JOBS", "CREATED", "EXPIRES"}}
		for _, token := range tokens {
			expires := "never"
			if token.Expires != nil {
				expires = token.Expires.Local().Format(time.DateTime)
			}
			table = append(table, []string{
				token.Name, token.Role.String(), cmp.Or(strings.Join(token.Jobs, ", "), "all"), token.Created.Local().Format(time.DateTime), expires,
			})
		}
		w.printTable(table)
	})
}
