def test_a_long_text_is_coloured_to_its_end_without_being_edited(lift):
    code = lift.graph.get("lift.codeStr") + '"""\n' + "".join(f"if {n}\n" for n in range(1500)) + '"""\nif x\n'
    lift.graph.set("lift.codeStr", code)
    document, steps = lift.window.code.editor.document(), lift.graph.undo_label

    def colors(line_from_end):
        layout = document.findBlockByNumber(document.blockCount() - line_from_end).layout()
        return [each.format.foreground().color().name() for each in layout.formats()]

    lift.wait(lambda: colors(2) == ["#c792ea"])
    assert colors(4) == ["#a5d68a"]
    assert (lift.graph.get("lift.codeStr"), lift.graph.undo_label) == (code, steps)
