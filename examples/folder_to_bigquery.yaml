# Streams the JSON Lines files of a folder into one BigQuery table per region, exactly once.
#
#     inbox=target/examples/folder_to_bigquery/inbox
#     mkdir -p $inbox
#     echo '{"id": 1, "region": "eu", "total": 12.5}' > $inbox/first.jsonl
#     bergflow run examples/folder_to_bigquery.yaml
#
# Put in your own project and dataset first. For an emulator, add `bigquery_endpoint` and
# `bigquery_storage_endpoint` to the options. Move more files into the folder while it runs. Stop or
# kill it, and run it again: it goes on where it was.
options:
  project: my-project
  checkpoint_location: target/examples/folder_to_bigquery/checkpoint

pipeline:
  type: chain
  transforms:
    - type: WatchFiles
      name: Inbox
      config:
        file_pattern: target/examples/folder_to_bigquery/inbox
        poll_seconds: 1

    - type: ReadFromJson

    - type: WriteToBigQuery
      name: Events
      config:
        table: "shop.events_{region}"
        drop: [region]
        triggering_frequency_seconds: 5
        error_handling:
          output: refused

  extra_transforms:
    - type: WriteToJson
      input: Events.refused
      config:
        path: target/examples/folder_to_bigquery/refused.jsonl
