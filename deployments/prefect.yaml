# A suite on a work pool. Set RAGTIDE_SUITE and RAGTIDE_STORE, then:
#   prefect worker start --pool ragtide --type process --install-policy never
#   prefect --no-prompt deploy --all
name: ragtide
pull: []
deployments:
  - name: support
    entrypoint: ragtide.flows.triggered.triggered
    work_pool:
      name: ragtide
    parameters:
      # Absolute, because a worker runs the flow in a temporary directory.
      suite: "{{ $RAGTIDE_SUITE }}"
      store: "{{ $RAGTIDE_STORE }}"
    concurrency_limit:
      limit: 1
      collision_strategy: ENQUEUE
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    triggers:
      - type: event
        expect: [ragtide.kb.synced]
        match:
          prefect.resource.id: ragtide.kb.support-kb
        parameters:
          event: "{{ event.id | string }}"
          sync:
            __prefect_kind: json
            value:
              __prefect_kind: jinja
              template: "{{ event.payload | tojson }}"
