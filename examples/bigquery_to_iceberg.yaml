# Copies the paid orders of a BigQuery table to Parquet files, and registers those in the Iceberg
# table shop.orders.
#
#     bergflow run examples/bigquery_to_iceberg.yaml
#
# Put in your own project and table first. For an emulator, add `bigquery_endpoint` and
# `bigquery_storage_endpoint` to the options. Each run adds the rows again.
options:
  project: my-project

pipeline:
  type: chain
  transforms:
    - type: ReadFromBigQuery
      config:
        table: shop.orders
        fields: [id, region, total]
        row_restriction: total > 0

    - type: WriteToParquet
      config:
        path: target/examples/bigquery_to_iceberg/lake/orders

    - type: IcebergAddFiles
      config:
        table: shop.orders
        catalog_properties:
          warehouse: target/examples/bigquery_to_iceberg/warehouse
