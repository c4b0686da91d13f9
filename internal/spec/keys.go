package spec

// The structs below define the job file's keys. A field with a key tag is a key; its type is a decoder or another
// struct of keys. An omitted key keeps its zero value. The doc tag is the key's description in the JSON Schema.

type fileKeys struct {
	Project  scalar       `key:"project" doc:"The project's name, which is also the name of its directory under state."`
	State    scalar       `key:"state" doc:"The directory for checkpoints, savepoints and the journal: a local path, or an hdfs://, webhdfs:// or s3:// URL."`
	Flink    flinkKeys    `key:"flink" doc:"The Flink distribution that drey starts clusters with."`
	Clusters namedEntries `key:"clusters" doc:"The clusters that jobs run on, by name. Default: one local session."`
	Defaults jobKeys      `key:"defaults" doc:"Default values for the keys of every job."`
	Jobs     namedEntries `key:"jobs" doc:"The jobs, by name."`
	Alerts   scalarList   `key:"alerts" doc:"The URLs of the webhooks, chat services or mail servers that drey serve sends alerts to."`
	Roles    grantList    `key:"roles" doc:"The roles of users and groups who sign in to drey serve."`
	GC       Schedule     `key:"gc" doc:"When drey serve runs gc: an interval or a cron expression. Default: off."`
}

type flinkKeys struct {
	Home    scalar `key:"home" doc:"The directory of an installed Flink distribution."`
	Version scalar `key:"version" doc:"The Flink version that drey downloads, such as 1.20 or 2.2.1."`
}

type clusterKeys struct {
	Type        scalar     `key:"type" doc:"The cluster type: local, yarn or remote."`
	Mode        scalar     `key:"mode" doc:"session: jobs share one cluster. application: each job has its own cluster."`
	URL         scalar     `key:"url" doc:"The REST address of a remote session."`
	Application scalar     `key:"application" doc:"The name or id of an existing YARN session that drey did not start."`
	Queue       scalar     `key:"queue" doc:"The YARN queue."`
	NodeLabel   scalar     `key:"node-label" doc:"The YARN node label."`
	Tags        scalarList `key:"tags" doc:"Tags for the YARN application."`
	Libs        scalarList `key:"libs" doc:"Jars for the class path of Flink's processes: paths, directories, patterns, URLs or mvn:GROUP:ARTIFACT:VERSION."`
	Plugins     scalarList `key:"plugins" doc:"Flink plugins, such as metric reporters and file systems: a directory, a jar, a URL or mvn:GROUP:ARTIFACT:VERSION for each."`
	accessKeys
	settingKeys
}

// settingKeys are the keys that clusters and jobs have in common.
type settingKeys struct {
	ConfDir scalar        `key:"conf-dir" doc:"A directory with config.yaml or flink-conf.yaml, and log settings."`
	Config  settingLayers `key:"config" doc:"Flink settings, which override those in conf-dir."`
	Env     settingLayers `key:"env" doc:"Environment variables for Flink's processes."`
}

type jobKeys struct {
	Jar      scalar   `key:"jar" doc:"The job's jar: a path, a glob pattern that matches one file, a URL or mvn:GROUP:ARTIFACT:VERSION."`
	Class    scalar   `key:"class" doc:"The main class, if the jar's manifest names none."`
	SQL      pathList `key:"sql" doc:"The path of a SQL script to run instead of a jar, or a list of scripts that run in order as one job."`
	Python   scalar   `key:"python" doc:"The path of a PyFlink script to run instead of a jar."`
	Pipeline scalar   `key:"pipeline" doc:"The path of a Flink CDC pipeline's definition to run instead of a jar."`
	pythonKeys
	Args               scalarList     `key:"args" doc:"The arguments of main(), or name=value for a script's ${name}."`
	Libs               scalarList     `key:"libs" doc:"Additional jars for the job's class path: paths, directories, patterns, URLs or mvn:GROUP:ARTIFACT:VERSION."`
	Files              scalarList     `key:"files" doc:"Files to ship with the job, by path, URL or Maven coordinates. An argument that names one is replaced by the path of the shipped copy."`
	Enabled            scalar         `key:"enabled" doc:"If false, drey up does not start the job, and stops it if it runs. Default: true."`
	Cluster            scalar         `key:"cluster" doc:"The cluster to run on: a name under clusters."`
	DisplayName        scalar         `key:"display-name" doc:"The job's name in Flink and YARN."`
	Parallelism        countScalar    `key:"parallelism" doc:"The job's default parallelism. Default: 1."`
	CheckpointInterval intervalScalar `key:"checkpoint-interval" doc:"The time between checkpoints. Default: 60s."`
	Keep               Keep           `key:"keep" doc:"The snapshots that gc keeps: a count, an age, or both."`
	Savepoints         Schedule       `key:"savepoints" doc:"When drey serve takes a savepoint: an interval or a cron expression. Default: off."`
	Schedule           runSchedule    `key:"schedule" doc:"When drey serve runs the job as a batch: an interval, a cron expression, or manual if only drey run starts it. Default: off."`
	TimeZone           scalar         `key:"time-zone" doc:"The time zone of schedule and savepoints, such as Europe/Zurich. Default: UTC."`
	Recovery           Recovery       `key:"recovery" doc:"How drey serve restarts the job after a failure, or off."`
	MaxLag             lagLimit       `key:"max-lag" doc:"The job is unhealthy while it is further behind its input than this duration. Default: off."`
	Standby            scalar         `key:"standby" doc:"The spare cluster that drey serve keeps ready to take over: off, jobmanager or full. Default: off."`
	Autoscale          Autoscale      `key:"autoscale" doc:"The bounds within which drey serve rescales the job, recommend, or off. Default: off."`
	settingKeys
}

// pythonKeys apply only to a job that has python.
type pythonKeys struct {
	Modules      scalarList `key:"modules" doc:"What a Python script imports from the project: files, directories of packages, wheels and zip archives."`
	Requirements scalar     `key:"requirements" doc:"The path of a requirements file, whose wheels drey downloads and ships."`
	Interpreter  scalar     `key:"interpreter" doc:"The Python that has apache-flink: a command, a path, or a path inside environment. Default: the newest that Flink supports, such as python3.12."`
	Environment  scalar     `key:"environment" doc:"A packed Python environment to ship and run: the path or URL of an archive."`
}

type keepKeys struct {
	Count countScalar    `key:"count" doc:"The number of newest snapshots to keep. Default: 3."`
	Age   intervalScalar `key:"age" doc:"Snapshots younger than this duration are also kept."`
}

type recoveryKeys struct {
	Attempts   countScalar    `key:"attempts" doc:"The maximum number of consecutive recovery attempts. Default: 10."`
	Backoff    intervalScalar `key:"backoff" doc:"The delay before the second attempt, which doubles for each later one. Default: 10s."`
	ResetAfter intervalScalar `key:"reset-after" doc:"The attempt count is reset after a run has been healthy for this duration. Default: 10 min."`
}
