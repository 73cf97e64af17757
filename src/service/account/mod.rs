//! What a migration needs of its accounts: `doctor` tries it, and `policy` writes it down for IAM.

mod doctor;
mod policy;

pub use crate::access::policy::Extras;
pub use crate::access::{Check, Status};
use crate::error::Result;
use crate::model::TableName;
use crate::table::{Site, Table};

impl super::Service {
    /// The table if it exists, and where it is or would be, if that can be known.
    async fn locate(&self, name: &TableName, given: Option<String>) -> Result<(Option<Table>, Site, Option<String>)> {
        let catalog = self.host.catalog(&name.catalog)?;
        let (table, site) = (Table::load(catalog.clone(), name).await?, Site::of(&*catalog, name).await?);
        let own = table.as_ref().map(|table| crate::store::location::normalize(table.metadata().location()));
        let folder = own.transpose()?.or(given).or(site.default_location.clone());
        Ok((table, site, folder))
    }
}
