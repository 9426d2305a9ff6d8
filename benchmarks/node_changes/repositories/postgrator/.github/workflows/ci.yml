name: ci
on: [push, pull_request]
jobs:
  test:
    runs-on: ubuntu-latest
    services:
      postgres:
        image: postgres:15
        env: { POSTGRES_PASSWORD: secret, POSTGRES_DB: app }
        ports: ["5432:5432"]
    env:
      DATABASE_URL: postgres://postgres:secret@localhost:5432/app
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 20 }
      - run: npm install
      - run: npm run db:migrate
      - run: npm test
