name: Querywright
description: Answers a labelled issue with a draft pull request, and shows the change on a real database
branding:
  icon: database
  color: blue

inputs:
  mode:
    description: round answers labels and feedback. review only checks a pull request. accept runs that review again.
    default: round
  fail-on:
    description: What fails a review, of hazard, change and incomplete, or none. By default, as the repository says, or all.
  sarif:
    description: A file to which the mode review also writes its result, as SARIF 2.1.0.
  token:
    description: The GitHub token to act with. With an App's token, the repository's CI starts without approval.
    default: ${{ github.token }}
  api-key:
    description: The model provider's key. Without a model, only review and analyze work.
  model:
    description: The model's name.
  base-url:
    description: The address of an OpenAI-compatible API, if it is not OpenAI's.
  price:
    description: Input and output dollars a million tokens, such as "1.25,10", and optionally a rate for cached input.
  max-cost:
    description: Dollars a round.
  max-seconds:
    description: Seconds a round.
  max-rounds:
    description: Rounds a pull request.
  require-mention:
    description: If true, only feedback that addresses Querywright starts a round.
  postgres-url:
    description: A PostgreSQL server to use instead of the job's service or a private one.
  clickhouse-url:
    description: A ClickHouse server's HTTP address, for guarded probes.
  disposable:
    description: If true, tests may run on that PostgreSQL, as a role that has no way out of it.
  unconfined-servers:
    description: If true, tests run on disposable servers with the supplied login, and reach all that those servers can.
  embedded-clickhouse:
    description: If true, install ClickHouse for private databases, a large download. Implied by clickhouse-url.
  conda-channel:
    description: The URL of a mirror of conda-forge, from which a project's PostgreSQL and Python are fetched.
  cache:
    description: Whether to use GitHub's cache, true or false. By default, only on runners that GitHub hosts.
  sandbox:
    description: With "off", the repository's code and the model's commands run unconfined, and can reach the secrets.
  strict:
    description: If true, the step also fails when a patch is not verified or something was found.
    default: "false"

outputs:
  status:
    description: How the round ended, such as verified, unverified, needs_answer, findings, idle or failed.
    value: ${{ steps.round.outputs.status }}
  pull-request:
    description: The pull request's number, if there is one.
    value: ${{ steps.round.outputs.pull-request }}
  pull-request-url:
    description: The pull request's address, if there is one.
    value: ${{ steps.round.outputs.pull-request-url }}
  cost-usd:
    description: What the round spent on the model.
    value: ${{ steps.round.outputs.cost-usd }}

runs:
  using: composite
  steps:
    - name: Plan the install and the caches
      id: plan
      shell: bash
      env:
        EXTRAS: >-
          ${{ (inputs.embedded-clickhouse == 'true' || inputs.embedded-clickhouse != 'false' &&
          (inputs.clickhouse-url || env.QUERYWRIGHT_CLICKHOUSE_URL)) && 'clickhouse' || '' }}
        USE_CACHE: ${{ inputs.cache }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: '"$GITHUB_ACTION_PATH/deploy/action-plan.sh" >>"$GITHUB_OUTPUT"'

    - name: Restore the install
      id: install-cache
      if: steps.plan.outputs.restores == 'true'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.plan.outputs.install-folder }}
        key: ${{ steps.plan.outputs.install-key }}

    - name: Install Querywright
      shell: bash
      env:
        VENV: ${{ steps.plan.outputs.venv }}
        EXTRAS: ${{ steps.plan.outputs.extras }}
        PACKAGES: ${{ steps.plan.outputs.packages-folder }}
      run: |
        "$GITHUB_ACTION_PATH/deploy/install.sh" --venv "$VENV" --extras "$EXTRAS" --keep-packages "$PACKAGES"

    # The install runs outside the sandbox, so it is saved before any of the repository's code has run.
    - name: Save the install
      if: steps.plan.outputs.saves == 'true' && steps.install-cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.plan.outputs.install-folder }}
        key: ${{ steps.plan.outputs.install-key }}

    - name: Restore the project's environment and databases
      if: steps.plan.outputs.restores == 'true'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.plan.outputs.project-folder }}
        key: ${{ steps.plan.outputs.project-key }}
        restore-keys: ${{ steps.plan.outputs.project-key }}

    - name: Prepare the default branch for later runs
      id: warm
      if: steps.plan.outputs.saves == 'true'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        QUERYWRIGHT_SANDBOX: ${{ inputs.sandbox || env.QUERYWRIGHT_SANDBOX }}
        QUERYWRIGHT_CONDA_CHANNEL: ${{ inputs.conda-channel || env.QUERYWRIGHT_CONDA_CHANNEL }}
        QUERYWRIGHT_CACHE_DIR: ${{ steps.plan.outputs.project-folder }}
        VENV: ${{ steps.plan.outputs.venv }}
      run: exec "$VENV/bin/python" -I -m app.action.warm_cache

    - name: Save the project's environment and databases
      if: steps.warm.outputs.save == 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.plan.outputs.project-folder }}
        key: ${{ steps.plan.outputs.project-key }}${{ github.run_id }}-${{ github.run_attempt }}

    # It comes last, so that nothing is saved once it has run the code of a pull request that a push outdates.
    - name: Run the round
      id: round
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        OPENAI_API_KEY: ${{ inputs.api-key || env.OPENAI_API_KEY }}
        OPENAI_BASE_URL: ${{ inputs.base-url || env.OPENAI_BASE_URL }}
        QUERYWRIGHT_MODE: ${{ inputs.mode }}
        QUERYWRIGHT_FAIL_ON: ${{ inputs.fail-on || env.QUERYWRIGHT_FAIL_ON }}
        QUERYWRIGHT_DOCS_URL: ${{ env.QUERYWRIGHT_DOCS_URL || steps.plan.outputs.docs-url }}
        QUERYWRIGHT_SARIF: ${{ inputs.sarif }}
        QUERYWRIGHT_MODEL: ${{ inputs.model || env.QUERYWRIGHT_MODEL }}
        QUERYWRIGHT_PRICE: ${{ inputs.price || env.QUERYWRIGHT_PRICE }}
        QUERYWRIGHT_MAX_COST: ${{ inputs.max-cost || env.QUERYWRIGHT_MAX_COST }}
        QUERYWRIGHT_MAX_SECONDS: ${{ inputs.max-seconds || env.QUERYWRIGHT_MAX_SECONDS }}
        QUERYWRIGHT_MAX_ROUNDS: ${{ inputs.max-rounds || env.QUERYWRIGHT_MAX_ROUNDS }}
        QUERYWRIGHT_REQUIRE_MENTION: ${{ inputs.require-mention || env.QUERYWRIGHT_REQUIRE_MENTION }}
        QUERYWRIGHT_POSTGRES_URL: ${{ inputs.postgres-url || env.QUERYWRIGHT_POSTGRES_URL }}
        QUERYWRIGHT_CLICKHOUSE_URL: ${{ inputs.clickhouse-url || env.QUERYWRIGHT_CLICKHOUSE_URL }}
        QUERYWRIGHT_DISPOSABLE: ${{ inputs.disposable || env.QUERYWRIGHT_DISPOSABLE }}
        QUERYWRIGHT_UNCONFINED_SERVERS: ${{ inputs.unconfined-servers || env.QUERYWRIGHT_UNCONFINED_SERVERS }}
        QUERYWRIGHT_SANDBOX: ${{ inputs.sandbox || env.QUERYWRIGHT_SANDBOX }}
        QUERYWRIGHT_CONDA_CHANNEL: ${{ inputs.conda-channel || env.QUERYWRIGHT_CONDA_CHANNEL }}
        QUERYWRIGHT_CACHE_DIR: ${{ steps.plan.outputs.project-folder || env.QUERYWRIGHT_CACHE_DIR }}
        VENV: ${{ steps.plan.outputs.venv }}
        EXIT_ZERO: ${{ inputs.strict != 'true' && '--exit-zero' || '' }}
      # With exec, the signal that cancels the job reaches Querywright, which then says so on the issue.
      run: exec "$VENV/bin/querywright" action ${EXIT_ZERO:+"$EXIT_ZERO"}
