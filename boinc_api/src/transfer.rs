//! Talking to the project while the task runs: trickle messages and early uploads.

use std::path::{Path, PathBuf};

use crate::{Error, Section, Task, fs, names};

/// An output file that the client has been asked to upload before the task ends.
#[derive(Clone, Debug)]
pub struct Upload {
    status_file: PathBuf,
}

/// How far an [`Upload`] has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UploadStatus {
    /// The client has not finished it. Without a network that can take days, so do not wait.
    Pending,
    /// The project has the file.
    Done,
    /// The client gave up, with this BOINC error number.
    Failed(i32),
}

impl Upload {
    /// Reads the upload's status from the client's file.
    /// [`Event::UploadStatus`](crate::Event::UploadStatus) announces a change.
    pub fn status(&self) -> UploadStatus {
        match fs::read(&self.status_file)
            .ok()
            .and_then(|text| Section::new(text).number("status"))
        {
            None => UploadStatus::Pending,
            Some(0.0) => UploadStatus::Done,
            Some(code) => UploadStatus::Failed(code as i32),
        }
    }
}

impl Task {
    /// Sends `body` to the project's handler for `variety`, with the client's next request to the
    /// scheduler. The body goes into that request as it is, so it should be XML or plain ASCII.
    ///
    /// # Errors
    /// [`Error::TricklePending`] until the client has collected the last one, which takes about a
    /// second; [`Error::Standalone`]; [`Error::Name`] for a variety that is empty or holds markup.
    pub fn trickle_up(&self, variety: &str, body: &str) -> Result<(), Error> {
        self.check_transfer(variety, &['<', '>', '&'])?;
        let _alone = self.shared.trickling.lock();
        let path = self.slot().join(names::TRICKLE_UP);
        let outcome = match path.exists() {
            true => Err(Error::TricklePending),
            false => fs::write_atomic(
                &path,
                format!("<variety>{variety}</variety>\n{}\n", body.trim_end()),
            ),
        };
        // A pending message is announced again, because a run that was killed may have left it
        // unannounced.
        self.shared.lock().report.new_trickle |=
            matches!(outcome, Ok(()) | Err(Error::TricklePending));
        outcome
    }

    /// Takes the oldest message that the project has sent to this task, during this run or before it.
    pub fn trickle_down(&self) -> Result<Option<String>, Error> {
        let _alone = self.shared.trickling.lock();
        let slot = Path::new(".").join(self.slot());
        let entries = std::fs::read_dir(&slot).map_err(Error::file("list", &slot))?;
        let oldest = (entries
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok()))
        .filter(|name| name.starts_with(names::TRICKLE_DOWN))
        .min_by_key(|name| (name.len(), name.clone()));
        let Some(path) = oldest.map(|name| slot.join(name)) else {
            return Ok(None);
        };
        let message = fs::read(&path)?;
        // The client has created the file but not yet written it.
        if message.is_empty() {
            return Ok(None);
        }
        fs::remove(&path)?;
        Ok(Some(String::from_utf8_lossy(&message).into_owned()))
    }

    /// Asks the client to upload an output now. The file must be whole, and must not change again.
    ///
    /// # Errors
    /// [`Error::Standalone`]; [`Error::Name`]; [`Error::File`] if the output does not exist.
    pub fn upload(&self, open_name: &str) -> Result<Upload, Error> {
        self.check_transfer(open_name, &['/', '\\', '%'])?;
        let output = self.resolve(open_name)?;
        std::fs::metadata(&output).map_err(Error::file("upload", &output))?;
        let request = self
            .slot()
            .join(format!("{}{open_name}", names::UPLOAD_REQUEST));
        fs::retry(|| std::fs::File::create(&request)).map_err(Error::file("create", &request))?;
        self.shared.lock().report.new_upload = true;
        Ok(Upload {
            status_file: self
                .slot()
                .join(format!("{}{open_name}", names::UPLOAD_STATUS)),
        })
    }

    /// Fails if `name` is not allowed, or if there is no client to pass anything on.
    fn check_transfer(&self, name: &str, forbidden: &[char]) -> Result<(), Error> {
        if name.is_empty()
            || name.contains("..")
            || name.contains(forbidden)
            || name.contains(char::is_control)
        {
            return Err(Error::Name(name.to_owned()));
        }
        if self.is_standalone() {
            Err(Error::Standalone)
        } else {
            Ok(())
        }
    }
}
