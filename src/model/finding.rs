//! What planning finds: each finding says what it means for the data and what the operator can do.

use serde::{Deserialize, Serialize};

/// How a source type becomes a destination type, from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Class {
    Lossless,
    Widened,
    Converted,
    Incompatible,
    Unsupported,
}

/// What a finding costs, from the mildest to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    None,
    /// Values are cast one by one, and those that would change become null.
    MaySetNull,
    SetNull,
    Dropped,
    Skipped,
    Blocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Category {
    Access,
    Metadata,
    Data,
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub effect: Effect,
    pub category: Category,
    pub subcategory: String,
    /// The dotted path of the column, where the finding is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Finding {
    pub fn new(effect: Effect, subcategory: impl Into<String>, message: impl Into<String>) -> Self {
        let (subcategory, message) = (subcategory.into(), message.into());
        Self { effect, category: Category::Metadata, subcategory, column: None, message, remedy: None }
    }

    pub fn of_class(effect: Effect, class: Class, message: impl Into<String>) -> Self {
        Self::new(effect, format!("schemaTransformation.{class}"), message)
    }

    pub fn category(self, category: Category) -> Self {
        Self { category, ..self }
    }

    pub fn column(self, path: &str) -> Self {
        Self { column: Some(path.into()), ..self }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub fn blocks(&self) -> bool {
        self.effect == Effect::Blocks
    }

    /// Whether data is left behind, as a policy allows.
    pub fn loses_data(&self) -> bool {
        !matches!(self.effect, Effect::None | Effect::Blocks)
    }

    /// The column, the cause and the next step, on one line.
    pub fn sentence(&self) -> String {
        let column = self.column.as_ref().map(|column| format!("{column}: ")).unwrap_or_default();
        let remedy = self.remedy.as_ref().map(|remedy| format!(" {remedy}")).unwrap_or_default();
        format!("{column}{}.{remedy}", self.message.trim_end_matches('.'))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ObjectStatus {
    Planned,
    Blocked,
    Skipped,
    Migrated,
    Failed,
}
