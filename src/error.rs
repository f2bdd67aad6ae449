//! The one error type.

use std::any::Any;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// The result of anything in priory that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// A location in the user's source code.
pub(crate) type SourceLocation = &'static Location<'static>;

/// The category of the error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes or labels that are incompatible, or an index out of range.
    Shape,
    /// An invalid data value.
    Data,
    /// An argument outside the domain of its distribution or function.
    Parameter,
    /// A name that is unknown, missing or declared twice.
    Name,
    /// An operation that this model or trace does not support.
    Unsupported,
    /// An option with an invalid value.
    Settings,
    /// Input that exceeds a documented limit.
    Limit,
    /// No initial point with a finite log density was found.
    Start,
    /// The posterior seems to have infinite mass.
    Improper,
    /// An optimization or a simulation did not converge.
    Convergence,
    /// The user's own code panicked.
    Panic,
    /// Two objects that must belong to the same model do not.
    Mismatch,
    /// A file is truncated, corrupt or of another format.
    Format,
    /// Reading, writing or running another program failed.
    Io,
    /// The run was cancelled, or reached its deadline, before it had a result.
    Cancelled,
}

/// An error that names its cause and, where they are known, the variable, index, value and source line.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    variable: Option<String>,
    index: Vec<usize>,
    value: Option<f64>,
    location: Option<SourceLocation>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// Type-erased, since `Trace` is defined in a higher layer.
    partial_result: Option<Arc<dyn Any + Send + Sync>>,
}

impl Error {
    /// An error of the given kind. The message should say what is wrong and what to do about it.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            variable: None,
            index: Vec::new(),
            value: None,
            location: None,
            source: None,
            partial_result: None,
        }))
    }

    /// The category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The cause, without the variable and the source line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The variable or term that caused the error.
    pub fn variable(&self) -> Option<&str> {
        self.0.variable.as_deref()
    }

    /// The index of the invalid value, with one entry for each axis.
    pub fn index(&self) -> &[usize] {
        &self.0.index
    }

    /// The invalid value.
    pub fn value(&self) -> Option<f64> {
        self.0.value
    }

    /// The location in the user's source code.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.location
    }

    /// Names the variable, unless a more precise caller already has.
    pub(crate) fn in_variable(mut self, name: &str) -> Self {
        self.0.variable.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Records the invalid element. The message is expected to mention it already.
    pub(crate) fn with_element(mut self, index: Vec<usize>, value: f64) -> Self {
        self.0.index = index;
        self.0.value = Some(value);
        self
    }

    /// Names the source line, unless a more precise caller already has.
    pub(crate) fn with_location(mut self, location: SourceLocation) -> Self {
        self.0.location.get_or_insert(location);
        self
    }

    /// Replaces the source location.
    pub(crate) fn replace_location(mut self, location: SourceLocation) -> Self {
        self.0.location = Some(location);
        self
    }

    /// Appends `sentence` to the message.
    pub(crate) fn append_message(mut self, sentence: &str) -> Self {
        self.0.message = format!("{}. {}", self.0.message, sentence.trim_end_matches('.'));
        self
    }

    /// Attaches the lower-level error that [`std::error::Error::source`] returns.
    pub(crate) fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// Attaches the result computed before the failure, so that it is not lost.
    pub(crate) fn with_partial_result<T: Any + Send + Sync>(mut self, result: T) -> Self {
        self.0.partial_result = Some(Arc::new(result));
        self
    }

    pub(crate) fn partial_result<T: Any>(&self) -> Option<&T> {
        self.0.partial_result.as_ref()?.downcast_ref()
    }
}

/// The message of a panic payload.
pub(crate) fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<&str>().copied();
    text.or_else(|| panic.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("no message")
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(variable) = self.variable() {
            write!(f, "`{variable}`: ")?;
        }
        f.write_str(self.message())?;
        if let Some(location) = self.location() {
            write!(f, " (at {}:{})", location.file(), location.line())?;
        }
        Ok(())
    }
}

// `main` and `unwrap` print `Debug`, so it has to read as well as `Display`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, error.to_string()).with_source(error)
    }
}
