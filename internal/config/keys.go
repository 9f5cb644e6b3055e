package config

// The tags:
//
//	key      the name in the file
//	doc      one sentence for editors
//	default  the value if the key is absent, in TOML
//	enum     the strings that it may be
//	min, max the bounds of a number or a duration

type fileKeys struct {
	settingKeys
	Include oneOrMore            `key:"include" doc:"More files to read. A pattern such as conf.d/*.toml may match none."`
	Job     section[jobKeys]     `key:"job" doc:"Work that runs on a schedule or on request."`
	Process section[processKeys] `key:"process" doc:"Programs that are kept running."`
	Pool    section[poolKeys]    `key:"pool" doc:"Connections to a database, shared by jobs and workers."`
}

// settingKeys belong in the main file.
type settingKeys struct {
	Timezone  string    `key:"timezone" doc:"The zone of cron schedules, such as Europe/Berlin. Default: the host's."`
	EnvFile   oneOrMore `key:"env_file" doc:"Files of values for ${NAME}. They do not reach children."`
	OnFailure string    `key:"on_failure" doc:"The job that is the default alert."`
	LogFormat string    `key:"log_format" default:"'auto'" enum:"auto json text" doc:"auto is text on a terminal and in the journal, and JSON elsewhere."`
	LogLevel  string    `key:"log_level" default:"'info'" enum:"debug info warn error" doc:"The least level of event to log. Children's output is always logged."`

	RemindAfter span         `key:"remind_after" default:"'1h'" min:"1s" doc:"The time from an alert to its first reminder. It doubles, up to a day."`
	History     bool         `key:"history" default:"true" doc:"false stores no runs."`
	HistoryKeep int          `key:"history_keep" default:"1000" min:"1" max:"100000000" doc:"How many runs are kept of each job with each status."`
	Web         *webKeys     `key:"web" doc:"Serves the page, /metrics and /healthz."`
	Cluster     *clusterKeys `key:"cluster" doc:"Shares jobs with the other hosts that have the same."`
}

type clusterKeys struct {
	Pool  string `key:"pool" doc:"The MySQL or PostgreSQL database that keeps claims and history."`
	Name  string `key:"name" default:"'default'" doc:"Keeps clusters apart that use one database."`
	Node  string `key:"node" doc:"The name of this host. ${NAME} is expanded. Default: its host name."`
	Lease span   `key:"lease" default:"'15s'" min:"1s" max:"1h" doc:"How long a silent host keeps its runs and chunks."`
}

type webKeys struct {
	Listen string `key:"listen" doc:"The host:port to listen on, such as 127.0.0.1:9320."`
	Token  string `key:"token" doc:"What the page asks for. ${NAME} is expanded. Default: one made in the state folder."`
}

type commandKeys struct {
	Command commandLine       `key:"command" doc:"A string for the shell, or an array to run directly."`
	Dir     string            `key:"dir" doc:"The working folder. Default: that of this file."`
	Env     map[string]scalar `key:"env" doc:"Variables for the child. ${NAME} is expanded."`
	EnvFile oneOrMore         `key:"env_file" doc:"Files of variables for the child."`
	User    string            `key:"user" doc:"user or user:group, by name or number."`
	Umask   umask             `key:"umask" doc:"In octal, such as \"027\"."`
	Shell   string            `key:"shell" doc:"The shell for a command that is a string. Default: /bin/sh."`

	RedirectStderr bool `key:"redirect_stderr" doc:"Sends stderr through the pipe of stdout, so that their lines keep their order."`

	LogFile      string `key:"log_file" doc:"A file for the output, in place of the log. {instance} is the instance's number."`
	ErrorLogFile string `key:"error_log_file" doc:"A file for stderr alone. \"\" keeps stderr in the log."`
	LogMaxSize   size   `key:"log_max_size" default:"'50MB'" doc:"The size at which a log file is set aside, from 1MB up."`
	LogKeep      int    `key:"log_keep" default:"10" min:"1" doc:"How many of those are kept."`
	LogRotate    bool   `key:"log_rotate" default:"true" doc:"false leaves rotation to another program."`
}

type jobKeys struct {
	Every    span    `key:"every" min:"1ms" doc:"Fires at each multiple of this period since the Unix epoch."`
	Offset   span    `key:"offset" doc:"Shifts the slots of every."`
	Cron     string  `key:"cron" doc:"Five fields, or six with seconds first."`
	Timezone string  `key:"timezone" doc:"The zone of cron and at, if not the file's."`
	After    span    `key:"after" doc:"Fires once, this long after the daemon starts or a reload adds the job."`
	At       instant `key:"at" doc:"Fires once, at this time."`

	commandKeys
	Stdin     string        `key:"stdin" doc:"What the command reads."`
	Task      string        `key:"task" doc:"The process whose one free worker gets each run."`
	Broadcast string        `key:"broadcast" doc:"The process whose every worker gets each run."`
	Data      jsonValue     `key:"data" doc:"What a task or a broadcast carries."`
	Pool      string        `key:"pool" doc:"Where sql or redis runs."`
	SQL       oneOrMore     `key:"sql" doc:"One statement, or a list that runs in one transaction."`
	Parallel  bool          `key:"parallel" doc:"Runs each statement on its own connection, where it commits alone."`
	Redis     redisCommands `key:"redis" doc:"One command as an array, or a list of them."`
	HTTP      *httpKeys     `key:"http" doc:"A request. Any status outside 2xx fails."`
	Batch     *batchKeys    `key:"batch" doc:"Runs sql, task or command once for each chunk of rows."`

	Overlap     string `key:"overlap" default:"'skip'" enum:"skip queue allow replace" doc:"What becomes of a run that is due while another is under way."`
	Timeout     span   `key:"timeout" min:"1ms" doc:"Stops an attempt that takes longer."`
	StopTimeout span   `key:"stop_timeout" default:"'10s'" doc:"How long a run has to end, at shutdown or after TERM."`
	Retries     int    `key:"retries" min:"0" max:"1000000" doc:"More attempts after a failure. In a batch, for each chunk."`
	RetryDelay  span   `key:"retry_delay" default:"'1s'" doc:"The wait before the first retry. It doubles."`
	Idempotent  bool   `key:"idempotent" doc:"The action is safe to repeat, so retries also follow an unknown outcome or a partial write."`
	CatchUp     bool   `key:"catch_up" doc:"Runs the latest slot that was missed while the daemon was down."`
	Jitter      span   `key:"jitter" doc:"Delays each slot by a random time up to this."`
	EachHost    bool   `key:"each_host" doc:"In a cluster, runs on every host in place of one."`
	Quiet       bool   `key:"quiet" doc:"Logs only runs that do not succeed."`

	OnFailure           string `key:"on_failure" doc:"The job to run when trouble starts, goes on and ends. \"\" turns the default off."`
	OnSuccess           string `key:"on_success" doc:"The job to run after each success."`
	ExpectSuccessWithin span   `key:"expect_success_within" min:"1ms" doc:"Raises on_failure when no run has succeeded for this long."`
}

type httpKeys struct {
	URL     string            `key:"url" doc:"${NAME} is expanded. Errors show only its scheme and host."`
	Method  string            `key:"method" doc:"Default: POST if there is a body, and GET if not."`
	Headers map[string]scalar `key:"headers" doc:"${NAME} is expanded."`
	Body    jsonValue         `key:"body" doc:"A string is sent as it is, and anything else as JSON. Default: the event of an alert."`
}

// MaxConcurrency is the most cells of one batch at once.
const MaxConcurrency = 1024

type batchKeys struct {
	ID          string      `key:"id" doc:"Separates sql batches that have the same source, tables, filter, SQL and schedule."`
	Pool        string      `key:"pool" doc:"Where rows are read. Default: the job's."`
	Tables      []tableKeys `key:"tables" doc:"The tables to walk, one after the other."`
	Concurrency int         `key:"concurrency" min:"1" max:"1024" doc:"Cells at once. Default: 4, or for task what the workers take."`

	ChunkSize    int  `key:"chunk_size" min:"1" doc:"Fixes the rows in a chunk. Default: chunks size themselves."`
	ChunkTime    span `key:"chunk_time" min:"1ms" doc:"What self-sizing aims at. The default depends on the kind of cell."`
	ChunkTimeout span `key:"chunk_timeout" min:"1ms" doc:"Stops a cell that takes longer."`

	MaxRate           number    `key:"max_rate" doc:"Rows a second."`
	MaxThreadsRunning int       `key:"max_threads_running" min:"0" doc:"Holds the batch while the server runs more statements."`
	Replicas          oneOrMore `key:"replicas" doc:"Pools whose lag holds the batch, as does a lag that cannot be read."`
	MaxLag            span      `key:"max_lag" default:"'1s'" min:"1ms" doc:"How far those may be behind."`

	MaxFailedChunks int    `key:"max_failed_chunks" default:"10" min:"1" doc:"Stops the pass after this many in a row."`
	DeleteSource    bool   `key:"delete_source" doc:"Deletes the rows that {rows} has copied."`
	Checkpoint      string `key:"checkpoint" enum:"database local" doc:"Where an sql cell records its chunks. Default: database. local needs no table, and may repeat a chunk."`

	Verify                 bool `key:"verify" default:"true" doc:"false turns off the checks of what an sql cell stored and changed, also for delete_source."`
	AllowDeleteSideEffects bool `key:"allow_delete_side_effects" doc:"Lets delete_source run although a trigger or a foreign key may change other rows."`
}

type tableKeys struct {
	Name    string    `key:"name" doc:"It may start with a schema and a dot."`
	Where   string    `key:"where" doc:"A condition in SQL."`
	Columns oneOrMore `key:"columns" doc:"The columns that a cell gets. Default: all."`
	Key     oneOrMore `key:"key" doc:"The unique key to walk by. Default: the primary key."`

	DiscardColumns oneOrMore `key:"discard_columns" doc:"The columns that delete_source may leave uncopied."`
}

type poolKeys struct {
	URL            string `key:"url" doc:"Starts with mysql://, postgres://, sqlite:, redis:// or rediss://. ${NAME} is expanded."`
	Password       string `key:"password" doc:"Replaces that of the URL. ${NAME} is expanded."`
	PasswordFile   string `key:"password_file" doc:"A file that holds it."`
	Size           int    `key:"size" default:"10" min:"1" max:"10000" doc:"The most connections."`
	AcquireTimeout span   `key:"acquire_timeout" default:"'30s'" min:"1ms" doc:"The longest wait for a free connection."`
}

type processKeys struct {
	commandKeys
	Count     int       `key:"count" default:"1" min:"0" max:"10000" doc:"How many instances run."`
	Worker    bool      `key:"worker" doc:"Gives it the channel on descriptor 3."`
	Autostart bool      `key:"autostart" default:"true" doc:"Starts it with the daemon."`
	Needs     oneOrMore `key:"needs" doc:"Processes that must be ready first."`
	Priority  int       `key:"priority" default:"999" doc:"A lower one starts earlier, and at shutdown stops later. Unlike needs, it waits for no readiness."`
	Pools     oneOrMore `key:"pools" doc:"The pools that a worker may query."`
	Critical  bool      `key:"critical" doc:"The daemon exits 1 if this process gives up."`

	Restart     string `key:"restart" default:"'always'" enum:"always on-failure never" doc:"Which exits lead to a new start."`
	OKExitCodes []int  `key:"ok_exit_codes" default:"[0]" min:"0" max:"255" doc:"The exit codes that are no failure."`
	BackoffMin  span   `key:"backoff_min" default:"'100ms'" min:"1ms" doc:"The delay of the second restart in a row. It doubles."`
	BackoffMax  span   `key:"backoff_max" default:"'30s'" min:"1ms" doc:"The longest delay of a restart."`
	MaxRestarts int    `key:"max_restarts" min:"0" doc:"Gives up after this many restarts in a row. Default: never."`

	StopSignal  signal `key:"stop_signal" default:"'TERM'" doc:"The signal that asks it to stop."`
	StopTimeout span   `key:"stop_timeout" default:"'10s'" doc:"How long its whole tree has to stop, before KILL."`
	StopTarget  string `key:"stop_target" default:"'group'" enum:"group main" doc:"Who gets the stop signal."`

	StartTime    span       `key:"start_time" default:"'1s'" doc:"How long it must live to be ready, if nothing else tells."`
	StartTimeout span       `key:"start_timeout" default:"'30s'" min:"1ms" doc:"How long a worker has to say that it is ready."`
	Ready        *probeKeys `key:"ready" doc:"The probe that says when it is ready."`
	Health       *probeKeys `key:"health" doc:"The probe whose lasting failure restarts it."`

	MaxMemory size `key:"max_memory" doc:"Replaces an instance whose whole tree uses more, such as \"512MB\"."`
	MaxAge    span `key:"max_age" min:"1ms" doc:"Replaces an instance that is older."`
	MaxTasks  int  `key:"max_tasks" min:"1" doc:"Replaces a worker after this many tasks."`

	ReloadSignal    signal `key:"reload_signal" doc:"Sent on each reload that does not change the process."`
	RestartOnReload bool   `key:"restart_on_reload" doc:"Rolls it on each reload."`
	OnFailure       string `key:"on_failure" doc:"The job to run when it is in a crash loop, gives up or recovers. \"\" turns the default off."`
}

type probeKeys struct {
	HTTP     string      `key:"http" doc:"A URL that must answer with a status below 400. {instance} is the instance's number."`
	TCP      string      `key:"tcp" doc:"A host:port that must take a connection. {instance} is the instance's number."`
	Command  commandLine `key:"command" doc:"A command that must exit 0."`
	Interval span        `key:"interval" default:"'1s'" min:"1ms" doc:"The pause between tries."`
	Timeout  span        `key:"timeout" default:"'30s'" min:"1ms" doc:"How long tries may go on failing."`
}
