// Sends one search for each keyword, as one job:  node produce.js JOB KEYWORD...
const { createClient } = require("redis");

const INBOX = "cf:{default}:inbox";

/** @param {string} job @param {string[]} keywords */
async function main(job, keywords) {
  const client = createClient({ url: process.env.REDIS_URL });
  await client.connect();
  // With ids, sending the job again after a lost connection repeats no task.
  const send = (q, id) =>
    client.xAdd(INBOX, "*", { job, id: String(id), endpoint: "google/search", payload: JSON.stringify({ q }) });
  await Promise.all(keywords.map(send));
  await client.xAdd(INBOX, "*", { job, start: String(keywords.length) });
  await client.disconnect();
}

main(process.argv[2], process.argv.slice(3));
