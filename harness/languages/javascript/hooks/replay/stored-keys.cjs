// The keys of rows that a test has left, for a parameter such as `orderId` that no variable of the test's fills.
'use strict';

const connections = require('./connections.cjs');

const KEYS = `
SELECT json_build_array(relname, xpath('//id/text()', query_to_xml(
  format('SELECT id FROM %s ORDER BY id LIMIT 2', c.oid::regclass), false, false, ''))::text[])::text
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'id'
WHERE relkind IN ('r', 'p') AND pg_table_is_visible(c.oid) AND has_table_privilege(c.oid, 'SELECT')`;

const plain = (name) => name.toLowerCase().replace(/[^a-z]/g, '');

/** @returns {Promise<(parameter: string, func: string) => string | undefined>} A second asker gets another row's. */
async function storedKeys() {
  await connections.settle([]);
  const tables = (await connections.askEach(KEYS))
    .map((row) => JSON.parse(row))
    .filter(([, keys]) => keys.length)
    .map(([table, keys]) => ({ noun: plain(table).replace(/ies$/, 'y').replace(/s$/, ''), keys }))
    .sort((a, b) => b.noun.length - a.noun.length);
  return (parameter, func) => {
    const [, noun] = /^(.*)(?:^id|Id|_id)$/.exec(parameter) ?? [];
    if (noun === undefined) return undefined;
    const table = tables.find((each) => (noun ? plain(noun).endsWith(each.noun) : plain(func).includes(each.noun)));
    return table && (table.keys.length > 1 ? table.keys.shift() : table.keys[0]);
  };
}

module.exports = { storedKeys };
