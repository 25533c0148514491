//! The project's database, through the command-line client that every BOINC server has.

use std::collections::HashMap;
use std::process::Command;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, anyhow, ensure};
use pulsefold_support::text::quoted;

use super::project::{Project, output_of};

/// The `assimilate_state` of a work unit that BOINC has finished with, whether or not it failed.
const ASSIMILATED: u32 = 2;
/// The `server_state` of a replica that waits for a computer.
const UNSENT: u32 = 2;
/// The bit of `error_mask` that says an operator cancelled the work unit.
const CANCELLED: u32 = 16;
/// The most splits in one query, which keeps it well within the limit on a command line.
const SPLITS_A_QUERY: usize = 200;

/// Sends queries to a project's database.
pub struct Database<'a>(pub &'a Project);

/// A row of the table `app`.
pub struct App {
    pub id: u64,
    pub name: String,
    /// No task goes to an older app version, on the anonymous platform either.
    pub min_version: u32,
}

/// A row of the table `app_version` that is not deprecated.
pub struct AppVersion {
    pub app: String,
    pub number: u32,
    pub platform: String,
    pub plan_class: String,
}

/// A row of the table `workunit`.
pub struct WorkUnitRow {
    pub id: u64,
    pub name: String,
    /// Whether it has yet to pass the assimilator.
    pub is_open: bool,
    pub is_cancelled: bool,
}

/// The work units of one batch that have yet to pass the assimilator.
#[derive(Clone, Copy, Default)]
pub struct OpenWork {
    pub all: usize,
    /// Those with a replica that no computer has taken yet.
    pub unsent: usize,
}

/// The values of `batch.state` that pulsefold sets.
#[derive(Clone, Copy)]
pub enum BatchState {
    InProgress = 1,
    Aborted = 3,
    /// Finished, with its files removed. `db_purge --retired_wus` waits for this.
    Retired = 4,
}

impl Database<'_> {
    /// The application called `name`.
    pub fn app(&self, name: &str) -> Result<App> {
        let query = format!(
            "SELECT id, min_version FROM app WHERE name = '{}'",
            plain(name)?
        );
        let [id, min_version] = self.rows(&query)?.pop().with_context(|| {
            format!("the project has no application `{name}`; `campaign setup` makes it")
        })?;
        Ok(App {
            id: number(&id)?,
            name: name.to_owned(),
            min_version: number(&min_version)?,
        })
    }

    /// Sets a numeric column of an application.
    pub fn set_app(&self, app: &App, column: &str, value: u32) -> Result<()> {
        let id = app.id;
        self.execute(&format!(
            "UPDATE app SET {column} = {value} WHERE id = {id}"
        ))
    }

    /// The versions of every application.
    pub fn app_versions(&self) -> Result<Vec<AppVersion>> {
        let rows = self.rows(
            "SELECT a.name, v.version_num, p.name, v.plan_class FROM app_version v \
             JOIN app a ON a.id = v.appid JOIN platform p ON p.id = v.platformid \
             WHERE v.deprecated = 0 AND a.deprecated = 0",
        )?;
        let version = |[app, version, platform, plan_class]: [String; 4]| {
            Ok(AppVersion {
                app,
                number: number(&version)?,
                platform,
                plan_class,
            })
        };
        rows.into_iter().map(version).collect()
    }

    /// The id of the batch that is named after a split, which is made if need be.
    pub fn open_batch(&self, app: &App, split: &str, tasks: usize) -> Result<u64> {
        let (app, name) = (app.id, plain(split)?);
        let find = format!("SELECT id FROM batch WHERE app_id = {app} AND name = '{name}'");
        if self.rows::<1>(&find)?.is_empty() {
            self.execute(&format!(
                "INSERT INTO batch (user_id, create_time, njobs, name, app_id, description) \
                 VALUES (0, {}, {tasks}, '{name}', {app}, 'pulsefold')",
                now()
            ))?;
        }
        let [id] = self.rows(&find)?.pop().context("the batch was not made")?;
        self.set_batch(split, BatchState::InProgress)?;
        number(&id)
    }

    /// Records how far the batch of a split is.
    pub fn set_batch(&self, split: &str, state: BatchState) -> Result<()> {
        let finished = match state {
            BatchState::Retired => format!(", fraction_done = 1, completion_time = {}", now()),
            BatchState::InProgress | BatchState::Aborted => String::new(),
        };
        self.execute(&format!(
            "UPDATE batch SET state = {}{finished} WHERE name = '{}'",
            state as u32,
            plain(split)?
        ))
    }

    /// Cancels the work units of a batch that have no canonical result. The transitioner does the rest.
    pub fn cancel(&self, batch: u64) -> Result<()> {
        self.execute(&format!(
            "UPDATE workunit SET error_mask = error_mask | {CANCELLED}, transition_time = {} \
             WHERE batch = {batch} AND canonical_resultid = 0 AND assimilate_state < {ASSIMILATED}",
            now()
        ))
    }

    /// The open work units of an application, by batch.
    pub fn open_work(&self, app: &App) -> Result<HashMap<u64, OpenWork>> {
        // A new work unit has no replicas until the transitioner has seen it.
        let replicas = "SELECT 1 FROM result r WHERE r.workunitid = w.id";
        let rows = self.rows(&format!(
            "SELECT w.batch, COUNT(*), \
             SUM(NOT EXISTS ({replicas}) OR EXISTS ({replicas} AND r.server_state = {UNSENT})) \
             FROM workunit w WHERE w.appid = {} AND w.assimilate_state < {ASSIMILATED} \
             GROUP BY w.batch",
            app.id
        ))?;
        let batch = |[batch, all, unsent]: [String; 3]| {
            let (all, unsent) = (number(&all)?, number(&unsent)?);
            Ok((number(&batch)?, OpenWork { all, unsent }))
        };
        rows.into_iter().map(batch).collect()
    }

    /// Every work unit that was made for a task of these splits, and has not been purged.
    pub fn work_units(&self, splits: &[&str]) -> Result<Vec<WorkUnitRow>> {
        let pattern = |split: &&str| {
            let start = plain(split)?.replace('_', "!_");
            Ok(format!("name LIKE '{start}!_%' ESCAPE '!'"))
        };
        let mut found = Vec::new();
        for some in splits.chunks(SPLITS_A_QUERY) {
            let patterns: Vec<String> = some.iter().map(pattern).collect::<Result<_>>()?;
            for [id, name, state, errors] in self.rows(&format!(
                "SELECT id, name, assimilate_state, error_mask FROM workunit WHERE {}",
                patterns.join(" OR ")
            ))? {
                found.push(WorkUnitRow {
                    id: number(&id)?,
                    name,
                    is_open: number::<u32>(&state)? < ASSIMILATED,
                    is_cancelled: number::<u32>(&errors)? & CANCELLED != 0,
                });
            }
        }
        Ok(found)
    }

    fn execute(&self, query: &str) -> Result<()> {
        self.rows::<0>(query).map(drop)
    }

    /// Runs a query that gives `N` columns.
    fn rows<const N: usize>(&self, query: &str) -> Result<Vec<[String; N]>> {
        let text = output_of(self.client().arg(format!("--execute={query}")))
            .context("cannot use the project's database")?;
        let row = |line: &str| {
            let cells: Vec<String> = line.split('\t').map(str::to_owned).collect();
            (cells.try_into()).map_err(|_| anyhow!("the database answered {}", quoted(line)))
        };
        text.lines().map(row).collect()
    }

    /// The client, with the account from `config.xml`. The password is kept off its command line.
    fn client(&self) -> Command {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let has_mariadb = std::env::split_paths(&folders).any(|one| one.join("mariadb").is_file());
        let mut client = Command::new(if has_mariadb { "mariadb" } else { "mysql" });
        // BOINC's tables lack defaults for most columns, which a strict mode would refuse.
        client.args([
            "--no-defaults",
            "--batch",
            "--skip-column-names",
            "--init-command=SET sql_mode = ''",
        ]);
        let address = self.0.setting("db_host");
        let (host, port) = address.split_once(':').unwrap_or((&address, ""));
        for (option, value) in [
            ("host", host),
            ("port", port),
            ("user", &self.0.setting("db_user")),
            ("database", &self.0.setting("db_name")),
        ] {
            if !value.is_empty() {
                client.arg(format!("--{option}={value}"));
            }
        }
        client.env("MYSQL_PWD", self.0.setting("db_passwd"));
        client
    }
}

/// Passes a name that needs no quoting in SQL, XML, a path or a shell, and refuses any other.
pub fn plain(name: &str) -> Result<&str> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    ensure!(
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.chars().all(is_allowed),
        "{} must start with a letter or digit, and hold only those, `_`, `-` and `.`",
        quoted(name)
    );
    Ok(name)
}

/// Seconds since 1970, as BOINC counts time.
pub fn now() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH);
    elapsed.map_or(0, |time| time.as_secs())
}

fn number<T: FromStr>(cell: &str) -> Result<T> {
    (cell.parse().ok()).with_context(|| format!("the database gave {} as a number", quoted(cell)))
}
