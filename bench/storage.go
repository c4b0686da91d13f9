package main

import (
	"os"

	"drey/internal/flink/dist"
	"drey/internal/storage"
	"drey/internal/storage/file"
	"drey/internal/storage/hdfs"
	"drey/internal/storage/s3"
	"drey/test/hadooptest"
	"drey/test/s3test"
)

// storageBackend is a real store, its state directory, and the environment that drey needs to access it.
type storageBackend struct {
	store storage.Store
	root  string
	env   []string
	// cacheDirectory holds drey's disk cache of the store, if it keeps one.
	cacheDirectory string
}

func openDirectory(b *bench) storageBackend {
	root := b.createDirectory("state")
	return storageBackend{store: file.New(root), root: root}
}

func openHDFS(b *bench) storageBackend {
	cluster := b.ensureHadoop(hadooptest.Options{HDFSOnly: true})
	d := storageBackend{root: cluster.HDFS + "/team", cacheDirectory: b.createDirectory("cache")}
	d.env = append(cluster.EnvAs(hadooptest.Owner), "XDG_CACHE_HOME="+d.cacheDirectory)
	scheme, authority, _ := storage.Split(d.root)
	d.store = must(hdfs.New(b.hadoopConf, scheme, authority, d.root))
	return d
}

func openS3(b *bench) storageBackend {
	if b.s3 == nil {
		b.s3 = must(s3test.Start(b.ctx))
		b.ensureFlink()
		must(s3test.PinPlugin(b.ctx, b.flink, dist.S3Hadoop))
	}
	// The AWS SDK reads only the process environment, which drey then inherits.
	for name, value := range s3test.Env(b.s3.URL, s3test.Owner, b.s3.Secret) {
		abortOnError(os.Setenv(name, value))
	}
	root := "s3://" + s3test.Bucket + "/flink"
	return storageBackend{store: must(s3.Load(b.ctx)).Bucket(s3test.Bucket, root), root: root}
}
