package hadoop

import (
	"cmp"
	"path"
	"strings"

	"drey/internal/storage"
)

// listMounts maps each mount point of a viewfs:// path's mount table to its target. It is empty for any other path.
func (c *Config) listMounts(viewPath string) map[string]string {
	scheme, table, _ := storage.Split(c.Qualify(viewPath))
	if scheme != "viewfs" {
		return nil
	}
	prefix := "fs.viewfs.mounttable." + cmp.Or(table, c.Get("fs.viewfs.mounttable.default.name.key"), "default") + "."
	mounts := map[string]string{}
	if target := cmp.Or(c.Get(prefix+"linkMergeSlash"), c.Get(prefix+"linkFallback")); target != "" {
		mounts["/"] = target
	}
	for key := range c.properties {
		if mountPoint, ok := strings.CutPrefix(key, prefix+"link."); ok {
			mounts[path.Clean(mountPoint)] = c.Get(key)
		}
	}
	return mounts
}

// ResolveMount returns the path that a viewfs:// path is mounted from. Any other path is only qualified.
func (c *Config) ResolveMount(viewPath string) string {
	mounts := c.listMounts(viewPath)
	_, _, name := storage.Split(viewPath)
	for mountPoint := name; len(mounts) > 0; mountPoint = path.Dir(mountPoint) {
		if target, ok := mounts[mountPoint]; ok {
			return c.Qualify(storage.Join(target, strings.TrimPrefix(name, mountPoint)))
		}
		if mountPoint == "/" {
			break
		}
	}
	return c.Qualify(viewPath)
}
