//! A project server: a scheduler, downloads and uploads.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use boinc_api::Section;

use super::Client;
use crate::common::{self, Ran};

/// A work unit.
#[derive(Clone)]
pub struct Work {
    pub name: String,
    app: String,
    gpu: bool,
    command_line: String,
    bounds: [f64; 4],
    inputs: Vec<Input>,
    outputs: Vec<String>,
}

#[derive(Clone)]
struct Input {
    open_name: String,
    physical_name: String,
    path: PathBuf,
    more_info: String,
}

impl Work {
    /// A work unit for the client's CPU version of `app`.
    pub fn new(name: &str, app: &str) -> Work {
        Work {
            name: name.into(),
            app: app.into(),
            gpu: false,
            command_line: String::new(),
            bounds: [1e10, 1e18, 2e8, 1e9],
            inputs: vec![],
            outputs: vec![],
        }
    }

    /// The task in a folder that `pulsefold split` made.
    pub fn pulsefold(name: &str, folder: &Path) -> Work {
        let work = Work::new(name, "pulsefold").output("result");
        work.input("workunit.xml", folder.join("workunit.xml"))
            .input("data", folder.join("data"))
    }

    pub fn input(self, open_name: &str, path: impl Into<PathBuf>) -> Work {
        let physical_name = format!("{}-{open_name}", self.name);
        self.named_input(open_name, &physical_name, path, "")
    }

    /// An input that work units may share. `more_info`, such as `<sticky/>`, joins its `file_info`.
    pub fn named_input(
        mut self,
        open_name: &str,
        physical_name: &str,
        path: impl Into<PathBuf>,
        more_info: &str,
    ) -> Work {
        self.inputs.push(Input {
            open_name: open_name.into(),
            physical_name: physical_name.into(),
            path: path.into(),
            more_info: more_info.into(),
        });
        self
    }

    /// Operations expected and allowed, and bytes of memory and of disk.
    pub fn bounds(self, fpops_est: f64, fpops_bound: f64, memory: f64, disk: f64) -> Work {
        Work {
            bounds: [fpops_est, fpops_bound, memory, disk],
            ..self
        }
    }

    pub fn output(mut self, open_name: &str) -> Work {
        self.outputs.push(open_name.into());
        self
    }

    pub fn command_line(self, line: &str) -> Work {
        Work {
            command_line: line.into(),
            ..self
        }
    }

    /// For the client's first version of the app that has a coprocessor.
    pub fn on_gpu(self) -> Work {
        Work { gpu: true, ..self }
    }
}

/// A task as its client reported it.
#[derive(Clone, Debug)]
pub struct Report {
    pub exit_status: i32,
    pub cpu_time: f64,
    pub stderr: String,
    /// What was uploaded, by open name.
    pub outputs: BTreeMap<String, Vec<u8>>,
}

impl Report {
    #[track_caller]
    pub fn ok(self) -> Report {
        assert!(
            self.exit_status == 0 && !self.stderr.contains("<message>"),
            "{}: {}",
            self.exit_status,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Report {
        assert!(
            self.stderr.contains(words),
            "no {words:?} in:\n{}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn output(&self, open_name: &str) -> Vec<u8> {
        self.outputs
            .get(open_name)
            .unwrap_or_else(|| panic!("no {open_name} was uploaded:\n{}", self.stderr))
            .clone()
    }
}

/// What the server holds. A result is called `WORK_HOST`, and its outputs `RESULT.OPEN_NAME`.
#[derive(Default)]
pub(super) struct Records {
    pub hosts: usize,
    pub unsent: Vec<(usize, Work)>,
    pub reports: BTreeMap<String, Report>,
    pub uploads: BTreeMap<String, Vec<u8>>,
    pub trickles: Vec<String>,
    pub trickle_answer: Option<String>,
    downloads: BTreeMap<String, PathBuf>,
}

/// The server. It and its clients must be made on one thread, whose network they share.
#[derive(Clone)]
pub struct Project {
    port: u16,
    records: Arc<Mutex<Records>>,
}

impl Project {
    /// Starts a server, or skips the test if the BOINC client is not installed.
    pub fn start() -> Option<Project> {
        common::tool("boinc")?;
        common::tool("boinccmd")?;
        super::isolation::enter();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let project = Project {
            port: listener.local_addr().unwrap().port(),
            records: Arc::default(),
        };
        let server = project.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                // A client that is killed leaves its request unfinished.
                std::thread::spawn(move || server.serve(&stream).ok());
            }
        });
        Some(project)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.port)
    }

    /// The URL as the client spells it in file names.
    pub(super) fn escaped_url(&self) -> String {
        format!("127.0.0.1_{}", self.port)
    }

    /// A new computer that is attached to this project. Its client is not yet running.
    pub fn client(&self) -> Client {
        let mut records = self.records();
        records.hosts += 1;
        Client::new(self.clone(), records.hosts)
    }

    /// The trickle messages that have arrived.
    pub fn trickles(&self) -> Vec<String> {
        self.records().trickles.clone()
    }

    /// Answers each trickle message with this one.
    pub fn answer_trickles(&self, answer: &str) {
        self.records().trickle_answer = Some(answer.into());
    }

    pub(super) fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }

    fn serve(&self, mut stream: &TcpStream) -> std::io::Result<()> {
        let mut reader = BufReader::new(stream);
        let mut head = String::new();
        while reader.read_line(&mut head)? > 2 {}
        let header = |name: &str| {
            head.lines()
                .find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.trim().to_owned()))
        };
        if header("expect:").is_some() {
            stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let mut body =
            vec![0; header("content-length:").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;

        let reply = match head.split(' ').nth(1).unwrap_or("/") {
            "/" => Some(format!("<scheduler>{}scheduler</scheduler>\n", self.url()).into_bytes()),
            "/scheduler" => Some(self.schedule(&body).into_bytes()),
            "/upload" => Some(self.take_upload(&body).into()),
            file => self
                .records()
                .downloads
                .get(&file[1..])
                .map(|path| std::fs::read(path).unwrap()),
        };
        let (status, reply) = reply.map_or(("404 Not Found", vec![]), |reply| ("200 OK", reply));
        write!(
            stream,
            "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
            reply.len()
        )?;
        stream.write_all(&reply)
    }

    fn take_upload(&self, body: &[u8]) -> &'static str {
        let Some(at) = body.windows(7).position(|window| window == b"<data>\n") else {
            return "<data_server_reply>\n<status>0</status>\n<file_size>0</file_size>\n</data_server_reply>\n";
        };
        let name = Section::new(&body[..at])
            .child("file_info")
            .and_then(|info| info.text("name"));
        self.records()
            .uploads
            .insert(name.unwrap(), body[at + 7..].to_vec());
        "<data_server_reply>\n<status>0</status>\n</data_server_reply>\n"
    }

    fn schedule(&self, body: &[u8]) -> String {
        let request = Section::new(body).child("scheduler_request").unwrap();
        let host: usize = request
            .text("authenticator")
            .unwrap()
            .rsplit('_')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        let mut records = self.records();
        let mut reply = format!(
            "<scheduler_reply>\n<project_name>test</project_name>\n<hostid>{host}</hostid>\n"
        );
        for (tag, element) in request.children() {
            match tag {
                "result" => reply += &records.take_report(&element),
                "msg_from_host" => reply += &records.take_trickle(&element),
                _ => {}
            }
        }
        let due: Vec<_> = records
            .unsent
            .extract_if(.., |(to, _)| *to == host)
            .collect();
        for (_, work) in due {
            reply += &records.describe(&work, host, &request, &self.url());
        }
        reply + "</scheduler_reply>\n"
    }
}

impl Records {
    fn take_report(&mut self, result: &Section) -> String {
        let name = result.text("name").unwrap();
        let prefix = format!("{name}.");
        let uploads = self.uploads.iter();
        let report = Report {
            exit_status: result.number("exit_status").unwrap() as i32,
            cpu_time: result.number("final_cpu_time").unwrap(),
            stderr: String::from_utf8_lossy(&result.child("stderr_out").unwrap_or_default().raw())
                .into_owned(),
            outputs: uploads
                .filter_map(|(file, bytes)| {
                    Some((file.strip_prefix(&prefix)?.into(), bytes.clone()))
                })
                .collect(),
        };
        self.reports.insert(name.clone(), report);
        format!("<result_ack>\n<name>{name}</name>\n</result_ack>\n")
    }

    fn take_trickle(&mut self, message: &Section) -> String {
        self.trickles
            .push(String::from_utf8_lossy(&message.raw()).into_owned());
        let result = message.text("result_name").unwrap();
        let answer = self.trickle_answer.as_ref().map(|answer| {
            let time = self.trickles.len();
            format!("<trickle_down>\n<result_name>{result}</result_name>\n<time>{time}</time>\n{answer}\n</trickle_down>\n")
        });
        format!("<message_ack/>\n{}", answer.unwrap_or_default())
    }

    /// The files, work unit and result, for the version of the app that the host says it has.
    fn describe(&mut self, work: &Work, host: usize, request: &Section, url: &str) -> String {
        let Work {
            name,
            app,
            command_line,
            ..
        } = work;
        let versions = request.child("app_versions").unwrap_or_default();
        let (_, version) = (versions.children())
            .find(|(_, version)| {
                version.text("app_name").as_ref() == Some(app)
                    && version.child("coproc").is_some() == work.gpu
            })
            .unwrap_or_else(|| panic!("the client has no version of {app} for {name}"));
        let reference = |file: &str, open_name: &str| {
            format!(
                "<file_ref>\n<file_name>{file}</file_name>\n<open_name>{open_name}</open_name>\n</file_ref>\n"
            )
        };

        let (mut files, mut inputs, mut outputs) = (String::new(), String::new(), String::new());
        let [fpops_est, fpops_bound, memory, disk] = work.bounds;
        for Input {
            open_name,
            physical_name: file,
            path,
            more_info,
        } in &work.inputs
        {
            let bytes = std::fs::metadata(path).unwrap().len();
            let md5 = Ran::from(Command::new("md5sum").arg(path)).ok().stdout;
            let details = format!(
                "{more_info}\n<url>{url}{file}</url>\n<nbytes>{bytes}</nbytes>\n<md5_cksum>{}</md5_cksum>",
                &md5[..32]
            );
            writeln!(
                files,
                "<file_info>\n<name>{file}</name>\n{details}\n</file_info>"
            )
            .unwrap();
            inputs += &reference(file, open_name);
            self.downloads.insert(file.clone(), path.clone());
        }
        for open_name in &work.outputs {
            let file = format!("{name}_{host}.{open_name}");
            let details =
                format!("<upload_url>{url}upload</upload_url>\n<max_nbytes>1e8</max_nbytes>");
            writeln!(
                files,
                "<file_info>\n<name>{file}</name>\n{details}\n</file_info>"
            )
            .unwrap();
            outputs += &reference(&file, open_name);
        }

        let [number, platform, class] = ["version_num", "platform", "plan_class"]
            .map(|name| version.text(name).unwrap_or_default());
        let deadline =
            (SystemTime::UNIX_EPOCH.elapsed().unwrap() + Duration::from_secs(7 * 86_400)).as_secs();
        format!(
            "{files}<workunit>\n<name>{name}</name>\n<app_name>{app}</app_name>\n\
             <command_line>{command_line}</command_line>\n\
             <rsc_fpops_est>{fpops_est}</rsc_fpops_est>\n<rsc_fpops_bound>{fpops_bound}</rsc_fpops_bound>\n\
             <rsc_memory_bound>{memory}</rsc_memory_bound>\n<rsc_disk_bound>{disk}</rsc_disk_bound>\n{inputs}</workunit>\n\
             <result>\n<name>{name}_{host}</name>\n<wu_name>{name}</wu_name>\n\
             <report_deadline>{deadline}</report_deadline>\n<platform>{platform}</platform>\n\
             <version_num>{number}</version_num>\n<plan_class>{class}</plan_class>\n{outputs}</result>\n"
        )
    }
}
