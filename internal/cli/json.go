package cli

import (
	"reflect"

	"drey/internal/cluster"
	"drey/internal/flink"
	"drey/internal/gc"
	"drey/internal/project"
	"drey/internal/query"
	"drey/internal/reconcile"
	"drey/internal/server/access"
)

// JSONOutput is the type of what some commands print with --json.
type JSONOutput struct {
	Type     reflect.Type
	Commands []string
}

// JSONOutputs lists every --json output. docs/json.md is generated from these types and the comments on their fields.
var JSONOutputs = []JSONOutput{
	{reflect.TypeFor[errorResult](), []string{"error"}},
	{reflect.TypeFor[[]jobResult](), []string{"up", "run", "restart", "scale", "rollback", "stop", "cancel", "down", "delete", "adopt"}},
	{reflect.TypeFor[[]reconcile.Preview](), []string{"plan"}},
	{reflect.TypeFor[renameResult](), []string{"rename"}},
	{reflect.TypeFor[[]listRow](), []string{"list"}},
	{reflect.TypeFor[query.Details](), []string{"status"}},
	{reflect.TypeFor[[]query.HistoryRow](), []string{"history"}},
	{reflect.TypeFor[query.LogLine](), []string{"logs"}},
	{reflect.TypeFor[tokenResult](), []string{"serve token"}},
	{reflect.TypeFor[access.CreatedToken](), []string{"serve token create"}},
	{reflect.TypeFor[[]access.NamedToken](), []string{"serve token list", "serve token revoke"}},
	{reflect.TypeFor[[]project.AuditEntry](), []string{"audit"}},
	{reflect.TypeFor[savepointResult](), []string{"savepoint"}},
	{reflect.TypeFor[[]query.Snapshot](), []string{"snapshots"}},
	{reflect.TypeFor[inspectResult](), []string{"inspect"}},
	{reflect.TypeFor[query.Verification](), []string{"verify"}},
	{reflect.TypeFor[query.Scan](), []string{"scan"}},
	{reflect.TypeFor[gc.Collection](), []string{"gc"}},
	{reflect.TypeFor[demoResult](), []string{"demo"}},
	{reflect.TypeFor[initResult](), []string{"init"}},
	{reflect.TypeFor[importResult](), []string{"import"}},
	{reflect.TypeFor[configResult](), []string{"config"}},
	{reflect.TypeFor[[]cluster.Finding](), []string{"doctor"}},
	{reflect.TypeFor[[]flink.Runtime](), []string{"runtime", "runtime list", "runtime install"}},
	{reflect.TypeFor[versionResult](), []string{"version"}},
}
