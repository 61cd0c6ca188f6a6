//! One setting as it was written, and its checks.

use url::Url;

use super::keys::Form;
use crate::error::{Result, StorageError};

/// A value that has the right form. It may be a secret, so errors quote only its name.
pub(crate) struct Value {
    name: String,
    pub(crate) text: String,
}

/// The parts of an Azure connection string.
#[derive(Default)]
pub(crate) struct Connection {
    pub(crate) account: Option<Value>,
    pub(crate) endpoint: Option<Value>,
    pub(crate) key: Option<Value>,
    pub(crate) sas: Option<Value>,
}

impl Value {
    /// `None` for a blank value, which counts as unset.
    pub(super) fn checked(name: &str, text: &str, form: Form) -> Result<Option<Value>> {
        let value = Value { name: name.to_owned(), text: text.trim().to_owned() };
        if value.text.is_empty() {
            return Ok(None);
        }
        value.check(form)?;
        Ok(Some(value))
    }

    fn check(&self, form: Form) -> Result<()> {
        let in_region = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
        match form {
            Form::Flag => self.flag().map(drop),
            Form::Endpoint => self.url("https").map(drop),
            Form::Connection => self.connection().map(drop),
            Form::Timeout if self.number()? == 0 => Err(self.must_be("above 0")),
            Form::Timeout | Form::Count | Form::Expiry => self.number().map(drop),
            Form::Region if !self.text.chars().all(in_region) => {
                Err(self.must_be("a region name such as eu-west-1"))
            }
            // object_store panics on a credential that cannot go in a header.
            Form::Credential if !self.text.chars().all(|c| matches!(c, ' '..='~')) => {
                Err(self.must_be("one line of ASCII text"))
            }
            Form::Region | Form::Credential | Form::SigningKey | Form::Text => Ok(()),
        }
    }

    pub(super) fn flag(&self) -> Result<bool> {
        match self.text.to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(self.must_be("true or false")),
        }
    }

    pub(super) fn number(&self) -> Result<u64> {
        self.text.parse().map_err(|_| self.must_be("a whole number, 0 or more"))
    }

    /// The value as an endpoint. Hadoop's are often written without a scheme.
    pub(crate) fn url(&self, default_scheme: &str) -> Result<Url> {
        let parsed = if self.text.contains("://") {
            Url::parse(&self.text)
        } else {
            Url::parse(&format!("{default_scheme}://{}", self.text))
        };
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.as_str().chars().all(|c| c.is_ascii_alphanumeric() || ":/.-_~[]".contains(c))
        };
        let url = parsed.ok().filter(is_plain);
        url.ok_or_else(|| self.must_be("an http:// or https:// URL with no password or query"))
    }

    /// Java's form is a URL whose query is a SAS token. Azure's own is a list of `Name=value;`.
    pub(crate) fn connection(&self) -> Result<Connection> {
        let part = |text: &str, form: Form| Value::checked(&self.name, text, form);
        let text = self.text.as_str();
        let first_name = text.split_once('=').map(|(name, _)| name);
        if !first_name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic())) {
            let (url, query) = text.split_once('?').unwrap_or((text, ""));
            let (endpoint, sas) = (part(url, Form::Endpoint)?, part(query, Form::Credential)?);
            return Ok(Connection { endpoint, sas, ..Connection::default() });
        }
        let field = |wanted: &str, form: Form| {
            let mut fields = text.split(';').filter_map(|field| field.split_once('='));
            let found = fields.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted));
            part(found.map_or("", |(_, value)| value), form)
        };
        let connection = Connection {
            account: field("AccountName", Form::Text)?,
            endpoint: field("BlobEndpoint", Form::Endpoint)?,
            key: field("AccountKey", Form::Credential)?,
            sas: field("SharedAccessSignature", Form::Credential)?,
        };
        if connection.endpoint.is_none() && connection.key.is_none() && connection.sas.is_none() {
            return Err(
                self.must_be("a URL, or give BlobEndpoint, AccountKey or SharedAccessSignature")
            );
        }
        Ok(connection)
    }

    pub(crate) fn must_be(&self, expected: &str) -> StorageError {
        StorageError::config(format!("{} must be {expected}", self.name))
    }

    pub(crate) fn unsupported(&self, instead: &str) -> StorageError {
        StorageError::config(format!("{} is not supported; remove it, and {instead}", self.name))
    }

    pub(crate) fn needs(&self, other: &str) -> StorageError {
        StorageError::config(format!("{} is set without {other}; set both together", self.name))
    }
}
