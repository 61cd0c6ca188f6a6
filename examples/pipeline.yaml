# Writes three rows to a Parquet file, and registers it in the Iceberg table shop.orders.
#
#     bergflow run examples/pipeline.yaml
#
# Everything goes below target/examples/pipeline. Each run adds one more file to the table.
pipeline:
  type: chain
  transforms:
    - type: Create
      config:
        elements:
          - {id: 1, city: Zürich, total: 12.5}
          - {id: 2, city: Lyon, total: 7.25}
          - {id: 3, city: Porto, total: 30.0}

    - type: WriteToParquet
      config:
        path: target/examples/pipeline/lake/orders

    - type: IcebergAddFiles
      name: Register
      config:
        table: shop.orders
        catalog_properties:
          warehouse: target/examples/pipeline/warehouse
        error_handling:
          output: rejected

    - type: MapToFields
      config:
        fields:
          snapshot: snapshot_id
          summary: summary

    - type: LogForTesting
      config:
        prefix: "Committed "

  extra_transforms:
    - type: WriteToJson
      input: Register.rejected
      config:
        path: target/examples/pipeline/rejected.jsonl
