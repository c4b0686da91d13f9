// Package web embeds the web page: static files with no build step and no external resources.
package web

import (
	"cmp"
	"embed"
	"net/http"
)

//go:embed assets
var assets embed.FS

// Handler serves the file that the path value "file" names.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, assets, "assets/"+cmp.Or(r.PathValue("file"), "index.html"))
	})
}
