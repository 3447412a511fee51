//! What sets the hosted REST catalogs apart.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Plain,
    Horizon,
    Polaris,
    /// Databricks's. It refuses identifier fields, `write.` properties and position deletes.
    Unity,
    /// Its storage can be neither listed nor deleted from, and Athena sees only names in lower case.
    S3Tables,
}

impl Dialect {
    pub fn of(catalog: &str, warehouse: &str, sigv4: &str) -> Self {
        let address = catalog.trim_end_matches('/').trim_end_matches("/v1");
        match catalog {
            "horizon" => Self::Horizon,
            _ if sigv4 == "s3tables" || sigv4 == "glue" && warehouse.contains("s3tablescatalog") => Self::S3Tables,
            _ if address.contains("/unity-catalog/") => Self::Unity,
            _ if address.ends_with("/api/catalog") => Self::Polaris,
            _ => Self::Plain,
        }
    }

    pub fn does_own_upkeep(self) -> bool {
        matches!(self, Self::Horizon | Self::Unity | Self::S3Tables)
    }

    pub fn oauth_scope(self) -> &'static str {
        match self {
            Self::Polaris => "PRINCIPAL_ROLE:ALL",
            Self::Unity => "all-apis",
            _ => "catalog",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::IcebergOptions;
    use crate::iceberg::Case;
    use crate::readers::Deletion;

    #[test]
    fn a_hosted_catalog_gets_defaults_that_it_takes() {
        let options = |keys| serde_json::from_value::<IcebergOptions>(keys).unwrap();
        let unity = options(json!({"catalog": "https://d.example/api/2.1/unity-catalog/iceberg-rest"}));
        assert_eq!((unity.audience().unwrap().wanted, unity.has_upkeep()), (Deletion::Vectors, false));
        let polaris = options(json!({"catalog": "https://p.example/api/catalog/v1/"}));
        assert_eq!((polaris.dialect(), polaris.has_upkeep()), (Dialect::Polaris, true));
        let tables =
            options(json!({"catalog": "https://g.example", "sigv4": "glue", "warehouse": "1:s3tablescatalog/b"}));
        assert!(tables.case() == Case::Lower && !tables.has_upkeep() && tables.validate("".as_ref()).is_ok());
        assert!(options(json!({"catalog": "https://g.example", "sigv4": "glue"})).validate("".as_ref()).is_err());
    }
}
